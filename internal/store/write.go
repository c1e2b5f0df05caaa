package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/audit"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

const kindWrites Kind = "writes"

var (
	openScript   = script("_config", "open")
	applyScript  = script("_changes", "_config", "_apply", "apply")
	removeScript = script("_changes", "_config", "_apply", "remove")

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
	if err != nil {
		return Opening{}, err
	}
	receipt, err := r.receipt()
	return Opening{Receipt: receipt, Lost: r.number(3) == 1, ReadOnly: r.number(4) == 1}, err
}

func arguments[T ~string](texts []T) []any {
	args := make([]any, len(texts))
	for i, text := range texts {
		args[i] = string(text)
	}
	return args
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
	action Action // empty for an ordinary one
	token  string // a repeat with the same token is not applied again
	survey string // set by makeRevision
}

func newWrite(change model.Change, basis Basis) write {
	return write{Change: change.Normalized(), basis: basis, token: NewToken()}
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

func (w write) as(action Action) write {
	w.action = action
	return w
}

func (w write) describe(ctx context.Context, name string) Description {
	d := Description{Action: cmp.Or(w.action, ActionWrite), Name: name, Author: w.Author}
	switch {
	case w.action == ActionPromote: // the change's author is who started the canary
		d.Author = cmp.Or(audit.Author(ctx), w.Author)
	case w.action == "" && w.Undoes != 0:
		d.Action = ActionUndo
	}
	return d
}

// Apply makes a revision, unless change changes nothing, and returns the config's revision.
func (s *Store) Apply(ctx context.Context, name string, change model.Change, basis Basis) (int64, Receipt, error) {
	if known, isSet := ctx.Value(knownCanaryKey{}).(string); isSet {
		return s.makeRevision(ctx, applyIfNoOtherCanaryScript, name, newWrite(change, basis), []string{s.key(kindCanary, name)}, known)
	}
	return s.makeRevision(ctx, applyScript, name, newWrite(change, basis), nil)
}

// Try returns the error that Apply would, and writes nothing.
func (s *Store) Try(ctx context.Context, name string, change model.Change, basis Basis) error {
	_, _, err := s.applyWith(ctx, applyScript, name, newWrite(change, basis), nil, "try")
	return err
}

// ErrBound refuses to remove a config that a running binding uses.
var ErrBound = errors.New("it is bound")

// Remove unsets every key, and drops the history, the declarations and the name
// from the index. ifVersion is as in a Change.
func (s *Store) Remove(ctx context.Context, name, ifVersion string) (Receipt, error) {
	w := newWrite(model.Change{IfVersion: ifVersion, Force: true}, Basis{}).as(ActionDelete)
	_, receipt, err := s.applyWith(ctx, removeScript, name, w, []string{s.key(kindStatuses, name), s.key(kindChunks, name), s.key(kindCanary, name)})
	return receipt, err
}

// applyWith runs a script that starts with _config.lua and _apply.lua.
func (s *Store) applyWith(ctx context.Context, script *redis.Script, name string, w write, ownKeys []string, ownArgs ...string) (int64, Receipt, error) {
	args := make([]any, 0, 8+2*len(w.Set)+len(w.Delete))
	args = append(args, w.IfVersion, w.encodeBasis(), wire.JSON(w.Note()), wire.Pack(w.Secrets...), w.survey, wire.Pack(ownArgs...), len(w.Set))
	for _, key := range w.SetKeys() {
		args = append(args, key, w.Set[key])
	}
	r, err := s.runRecorded(ctx, script, w.describe(ctx, name), w.token, ownKeys, append(args, arguments(w.Delete)...)...)
	if err != nil {
		return 0, Receipt{}, err
	}
	switch r.text(0) {
	case "limit":
		return 0, Receipt{}, model.CheckSize(int(r.number(1)), int(r.number(2)))
	case "bound":
		return 0, Receipt{}, ErrBound
	}
	receipt, err := r.receipt()
	return r.number(3), receipt, err
}
