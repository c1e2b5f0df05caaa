package limits

import "fmt"

// CheckInvalidation reports why keys cannot be dropped from cache in one message.
func CheckInvalidation(cache string, keys []string) error {
	bytes := 0
	for _, key := range keys {
		bytes += max(len(key), 1)
	}
	if bytes > InvalidationBytes {
		return fmt.Errorf("the keys have %d bytes; the limit is 1 MiB, so use InvalidateAll", bytes)
	}
	return CheckName("cache", cache)
}
