package rollcall

import (
	"cmp"
	"context"
	"errors"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
)

// A Change is what one revision does to a config.
type Change struct {
	// Set gives keys their values, of at most 4 MiB each. Empty is not unset.
	Set map[string]string

	// Delete returns keys to their defaults.
	Delete []string

	// Secrets marks keys as secret, for good and in the history too, as the tag
	// option does. A mark alone makes no revision.
	Secrets []string

	// IfVersion, if not empty, is a [ConfigState.Version]. The change fails with
	// [ErrConflict] if the config has changed since. The check against declared
	// keys and types comes first.
	IfVersion string

	// Author and Comment go into the history. Each is at most 4 KiB of UTF-8.
	Author, Comment string

	// Undoes, if not 0, tells the history that the change takes back that revision.
	Undoes int64

	// Force skips the check against declared keys and types.
	Force bool
}

// Set is Apply for one key.
func (c *Config) Set(ctx context.Context, key, value string) error {
	_, err := c.Apply(ctx, Change{Set: map[string]string{key: value}})
	return err
}

// Apply makes change one revision, and returns its number. A change that changes
// nothing makes none, and returns the current number; its values still count as
// written now, should Redis lose data. It is applied once, however often go-redis
// retries it. When Apply returns, this client's own bindings have taken or rejected
// it; [Config.Wait] tells of the others.
//
// Once a binding has declared its keys, a key that none declares gives
// [ErrUnknownKey], and a value that does not parse by its declared type [ErrInvalid].
// The types are those of the running bindings or, if none of them has the key, the newest.
//
// In a config that is encrypted, Apply encrypts each secret, so setting one always makes
// a revision. A value that is encrypted already must be for the config's recipients.
func (c *Config) Apply(ctx context.Context, change Change) (revision int64, err error) {
	err = c.writeChange(ctx, model.Change(change), func(stored model.Change, basis store.Basis) (receipt store.Receipt, err error) {
		revision, receipt, err = c.c.store.Apply(ctx, c.name, stored, basis)
		return receipt, err
	})
	if err != nil {
		return 0, c.wrap(err)
	}
	return revision, nil
}

// write makes a call of the store, and returns when this client's own bindings have acted on its result.
func (c *Config) write(ctx context.Context, call func() (store.Receipt, error)) error {
	err := c.c.hub.Write(ctx, c.feed(), call)
	if err == nil {
		_ = c.c.bindings.Await(ctx, c.name) // if ctx ends first, the write has still been made
	}
	return err
}

// writeChange is write for a call that takes a change, as send gives it.
func (c *Config) writeChange(ctx context.Context, change model.Change, call func(model.Change, store.Basis) (store.Receipt, error)) error {
	return c.send(ctx, change, func(stored model.Change, basis store.Basis) error {
		return c.write(ctx, func() (store.Receipt, error) { return call(stored, basis) })
	})
}

// send checks change, encrypts its secrets if the config asks for that, and gives the
// result to a call of the store, perhaps more than once. Every write goes through it.
func (c *Config) send(ctx context.Context, change model.Change, call func(model.Change, store.Basis) error) error {
	if err := cmp.Or(c.usable(), change.Validate(), c.checkRoutes(change)); err != nil {
		return err
	}
	return writeError(c.c.declarations.Send(ctx, c.name, change, call))
}

// writeError gives the store's refusal of a write its kind.
func writeError(err error) error {
	switch {
	case errors.Is(err, store.ErrConflict):
		return errs.New(ErrConflict, "it has changed since that version was read; read it again")
	case errors.Is(err, store.ErrBound):
		return errs.New(ErrConflict, "a running process binds it; stop that first")
	}
	return err
}

// Delete unsets every key, and removes the history, the declarations and the name
// from [Client.Configs]. It gives [ErrConflict] while a running process binds the
// config, or if ifVersion is not empty and no longer its [ConfigState.Version].
// Deleting a config that does not exist is no error.
//
// Redis keeps the names of the keys, so that no old copy is written back, and
// which of them are secret. If the name is used again, its revisions go on counting.
func (c *Config) Delete(ctx context.Context, ifVersion string) error {
	if err := c.usable(); err != nil {
		return c.wrap(err)
	}
	return c.wrap(c.c.hub.Write(ctx, c.feed(), func() (store.Receipt, error) {
		receipt, err := c.c.store.Remove(ctx, c.name, ifVersion)
		if err == nil {
			c.c.configs.Forget(c.name)
		}
		return receipt, writeError(err)
	}))
}
