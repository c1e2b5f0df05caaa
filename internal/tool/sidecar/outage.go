package sidecar

import (
	"crypto/tls"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/store"
)

// refusedWrites are the answers of a server that is up, but is failing over or out of disk or memory.
var refusedWrites = []string{"READONLY", "MISCONF", "NOREPLICAS", "OOM"}

// isOutage reports whether a failed registration may succeed later with no change on
// this side, as one with bad input or a wrong password, ACL or certificate will not.
func isOutage(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	return store.Unavailable(err) || slices.ContainsFunc(refusedWrites, func(code string) bool { return redis.HasErrorPrefix(err, code) })
}
