// Package reserved names the configs and keys that rollcall itself gives a meaning to.
package reserved

import "strings"

// Routes names the config whose keys, SERVICE.SETTING, say how calls go to each service.
const Routes = "rollcall.routes"

// Recipients is the key, in any config, of the public keys to which its secrets are encrypted.
const Recipients = "rollcall.recipients"

// IsLiveState reports whether a key holds something that a command keeps up to date, and
// not a choice that belongs in a file. A rollback, a prune and a comparison with a file
// that lacks the key all leave it alone. So a merge in git cannot undo a release's withdrawal.
func IsLiveState(config, key string) bool {
	return key == Recipients || config == Routes && strings.HasSuffix(key, ".split")
}
