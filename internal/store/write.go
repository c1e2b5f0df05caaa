package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/limits"
)

const kindWrites Kind = "writes"

// runConfig runs a script that starts with _config.lua.
func (s *Store) runConfig(ctx context.Context, script *redis.Script, name, token string, args ...any) (reply, error) {
	keys := []string{
		s.key(KindConfig, name), s.key(kindHistory, name), s.key(kindWrites, name), s.configIndex(), s.key(kindDeclarations, name),
	}
	return s.run(ctx, script, keys, append([]any{token, name, s.Channel(Feed{KindConfig, name})}, args...)...)
}

// OpenConfig makes sure that a config exists and that secrets are marked. lost
// says that Redis has just lost it and that a running client is about to write it back.
func (s *Store) OpenConfig(ctx context.Context, name string, secrets []string) (receipt Receipt, lost bool, err error) {
	args := make([]any, len(secrets))
	for i, key := range secrets {
		args[i] = key
	}
	r, err := s.runConfig(ctx, openScript, name, NewToken(), args...)
	if err != nil {
		return Receipt{}, false, err
	}
	receipt, err = r.receipt()
	return receipt, r.number(3) == 1, err
}

// Unchecked is the Write.Declared that skips the comparison with the declarations' stamp.
const Unchecked = "*"

// A Write is one change to a config.
type Write struct {
	Token           string // a repeat with the same token is not applied again
	Set             map[string]string
	Delete          []string // without repeats
	IfTag           string   // ErrConflict unless the config has this Tag; empty for any
	Declared        string   // ErrUndeclared unless the declarations have this Stamp
	Author, Comment string
}

// Apply makes a revision, unless w changes nothing, and returns the config's revision.
func (s *Store) Apply(ctx context.Context, name string, w Write) (int64, Receipt, error) {
	args := []any{w.IfTag, w.Declared, encodeJSON(note{w.Author, w.Comment})}
	r, err := s.runConfig(ctx, applyScript, name, w.Token, appendEdits(args, w.Set, w.Delete)...)
	if err != nil {
		return 0, Receipt{}, err
	}
	if r.text(0) == "limit" {
		return 0, Receipt{}, CheckConfigSize(r.number(1), r.number(2))
	}
	receipt, err := r.receipt()
	return r.number(3), receipt, err
}

// CheckConfigSize returns an error that wraps ErrLimit if a config cannot be this large.
func CheckConfigSize(keys, bytes int64) error {
	switch {
	case keys > limits.ConfigKeys:
		return fmt.Errorf("%w: it would have %d keys, and the limit is 10,000", ErrLimit, keys)
	case bytes > limits.ConfigBytes:
		return fmt.Errorf("%w: its values would have %d bytes, and the limit is 16 MiB", ErrLimit, bytes)
	}
	return nil
}

func appendEdits(args []any, set map[string]string, remove []string) []any {
	args = append(args, len(set))
	for _, key := range slices.Sorted(maps.Keys(set)) {
		args = append(args, key, set[key])
	}
	for _, key := range remove {
		args = append(args, key)
	}
	return args
}
