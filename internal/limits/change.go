package limits

import (
	"fmt"
	"slices"
)

// CheckChange reports why a change to a config is past a limit, whatever the config
// holds. It takes one look at each key, so call it before any other work.
func CheckChange(set map[string]string, unset, secrets []string) error {
	if keys := max(len(set), len(unset), len(secrets)); keys > ConfigKeys {
		return fmt.Errorf("the change has %d keys, and the limit is 10,000", keys)
	}
	bytes := 0
	for key, value := range set {
		if err := CheckName("key", key); err != nil {
			return err
		}
		if len(value) > ValueBytes {
			return fmt.Errorf("key %q is too large: its value has %d bytes, and the limit is 4 MiB", key, len(value))
		}
		bytes += len(value)
	}
	if bytes > ConfigBytes {
		return fmt.Errorf("the change is too large: its values have %d bytes, and the limit is 16 MiB", bytes)
	}
	for _, key := range slices.Concat(unset, secrets) {
		if err := CheckName("key", key); err != nil {
			return err
		}
	}
	return nil
}
