package store

import (
	"cmp"
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/audit"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

const kindWrites Kind = "writes"

var (
	openScript    = script("_config", "open")
	applyScript   = script("_changes", "_config", "_apply", "apply")
	convertScript = script("_changes", "_config", "_apply", "convert")
	removeScript  = script("_changes", "_config", "_apply", "remove")

	applyIfNoOtherCanaryScript = script("_changes", "_config", "_apply", "_canary", "apply_if_no_other_canary")
)

// runConfig runs a script that starts with _config.lua.
func (s *Store) runConfig(ctx context.Context, script *redis.Script, name, token string, ownKeys []string, args ...any) (reply, error) {
	keys := []string{
		s.key(KindConfig, name), s.key(kindHistory, name), s.key(kindWrites, name), s.configIndex(), s.key(kindDeclarations, name),
	}
	return s.run(ctx, script, append(keys, ownKeys...), append([]any{token, name, s.Channel(Feed{KindConfig, name})}, args...)...)
}

// An Opening is what OpenConfig has done and found.
type Opening struct {
	Receipt
	Lost     bool // Redis has just lost the config, and a running client is about to write it back
	ReadOnly bool // the Redis user may not write it, so nothing was created or marked
}

// runRecorded is runConfig for a script that has _changes.lua before that.
func (s *Store) runRecorded(ctx context.Context, script *redis.Script, d Description, token string, ownKeys []string, args ...any) (reply, error) {
	return s.runConfig(ctx, script, d.Name, token, append(ownKeys, s.changesKey()), append(args, d.encode(ctx))...)
}

// OpenConfig makes sure that a config exists and that secrets are marked.
func (s *Store) OpenConfig(ctx context.Context, name string, secrets []string) (Opening, error) {
	r, err := s.runConfig(ctx, openScript, name, NewToken(), nil, arguments(secrets)...)
	receipt, err := receiptOf(r, err)
	return Opening{Receipt: receipt, Lost: r.number(3) == 1, ReadOnly: r.number(4) == 1}, err
}

// A Basis is what a writer had read of a config when it checked and encrypted a change.
// The script makes sure that it still holds, and gives ErrUndeclared if not.
type Basis struct {
	schemas string // their version
	config  string // its version, if it has ever been encrypted
}

// A write is one call of a script that starts with _apply.lua.
type write struct {
	model.Change
	basis  Basis
	action Action
	token  string // a repeat with the same token is not applied again
	staged string // what makeRevision has found, if it has staged the write
}

func newWrite(action Action, change model.Change, basis Basis) write {
	if action == ActionWrite && change.Undoes != 0 {
		action = ActionUndo
	}
	return write{Change: change.Normalized(), basis: basis, action: action, token: NewToken()}
}

// encodeBasis gives the script's argument. A forced change depends on the schemas
// only in an encrypted config, where they tell which keys are secret.
func (w write) encodeBasis() string {
	switch {
	case w.basis.config != "":
		return w.basis.schemas + " " + w.basis.config
	case w.Force:
		return "*"
	}
	return w.basis.schemas
}

// Apply makes a revision, unless change changes nothing, and returns the config's revision.
func (s *Store) Apply(ctx context.Context, name string, change model.Change, basis Basis) (int64, Receipt, error) {
	if known, isSet := ctx.Value(knownCanaryKey{}).(string); isSet {
		return s.makeRevision(ctx, applyIfNoOtherCanaryScript, name, newWrite(ActionWrite, change, basis), []string{s.key(kindCanary, name)}, known)
	}
	return s.makeRevision(ctx, applyScript, name, newWrite(ActionWrite, change, basis), nil)
}

// Try returns the error that Apply would, and writes nothing.
func (s *Store) Try(ctx context.Context, name string, change model.Change, basis Basis) error {
	_, _, err := s.applyWith(ctx, applyScript, name, newWrite(ActionWrite, change, basis), nil, "try")
	return err
}

// Remove unsets every key, and drops the history, the declarations and the name
// from the index. ifVersion is as in a Change.
func (s *Store) Remove(ctx context.Context, name, ifVersion string) (Receipt, error) {
	w := newWrite(ActionDelete, model.Change{IfVersion: ifVersion, Force: true}, Basis{})
	_, receipt, err := s.applyWith(ctx, removeScript, name, w, []string{s.key(kindStatuses, name), s.key(kindChunks, name), s.key(kindCanary, name)})
	return receipt, err
}

// applyWith runs a script that starts with _config.lua and _apply.lua.
func (s *Store) applyWith(ctx context.Context, script *redis.Script, name string, w write, ownKeys []string, ownArgs ...string) (int64, Receipt, error) {
	args := make([]any, 0, 8+2*len(w.Set)+len(w.Delete))
	args = append(args, w.IfVersion, w.encodeBasis(), wire.JSON(w.Note()), wire.Pack(w.Secrets...), w.staged, wire.Pack(ownArgs...), len(w.Set))
	for _, key := range w.SetKeys() {
		args = append(args, key, w.Set[key])
	}
	d := Description{Action: w.action, Name: name, Author: w.Author}
	if w.action == ActionPromote { // the change's author is who started the canary, and another may promote it
		d.Author = cmp.Or(audit.Author(ctx), w.Author)
	}
	r, err := s.runRecorded(ctx, script, d, w.token, ownKeys, append(args, arguments(w.Delete)...)...)
	receipt, err := receiptOf(r, err)
	return r.number(3), receipt, err
}

// Convert applies a change that only gives values another stored form, and replaces
// entries of the history, by field, in the same script. It gives ErrConflict unless the
// config is still at the version that was converted, at which no canary may be running.
func (s *Store) Convert(ctx context.Context, name string, at Version, change model.Change, history map[string]string) (revision int64, err error) {
	own := []string{at.String()}
	for field, entry := range history {
		own = append(own, field, entry)
	}
	revision, _, err = s.applyWith(ctx, convertScript, name, newWrite(ActionWrite, change, Basis{}), []string{s.key(kindChunks, name), s.key(kindCanary, name)}, own...)
	return revision, err
}
