// Package ops is what an operator does to a namespace, for the command and the
// console alike: it reads views with their secrets masked, and it plans, checks,
// writes, awaits and undoes changes. It uses the public API of package rollcall and,
// where that has no way, package inside. It prints nothing and knows no flags.
//
// The JSON form of its types is what the command's --json and the HTTP API give,
// so a field may be added and never changed. A view's list is empty, not nil.
package ops

import (
	"errors"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
)

// An Operator acts on a client's namespace. It holds no state of its own.
type Operator struct {
	Client      *rollcall.Client
	ShowSecrets bool // instead of Mask

	// Keys decrypt secrets. It may be nil unless secrets are shown or converted.
	Keys *encryption.Keyring
}

// ErrNotFound means that the namespace has no such config, canary or process.
var ErrNotFound = errors.New("rollcall: not found")

// Mask stands for a secret's value. It is never written to Redis.
const Mask = "<masked secret>"

// Hides reports whether a value must be masked.
func (o Operator) Hides(secret bool) bool { return secret && !o.ShowSecrets }

func (o Operator) masked(value string, secret bool) string {
	if o.Hides(secret) {
		return Mask
	}
	return value
}
