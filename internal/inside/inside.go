// Package inside gives the command and the console the few parts of a
// rollcall.Client that its API does not export, since an export is for ever.
package inside

import (
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/store"
)

// A Client is what a rollcall.Client shows to the tools.
type Client struct {
	Namespace   string
	Store       *store.Store
	Decryptions *atomic.Uint64 // of values so far, for tests and benchmarks

	// Drain tells who has drained an instance of a service that the client follows.
	// It does no I/O.
	Drain func(service, id string) Drain
}

// A Drain says why an instance is draining. Both reasons may hold at once.
type Drain struct{ ByItself, ByOperator bool }

// Of takes a *rollcall.Client, a type that this package cannot import. Package rollcall sets it.
var Of func(client any) Client
