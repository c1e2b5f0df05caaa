package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
)

const kindHistory Kind = "history"

// Configs lists, sorted, the configs that were written or bound.
func (s *Store) Configs(ctx context.Context) ([]string, error) {
	var names *redis.StringSliceCmd
	if _, err := s.read(ctx, func(p redis.Pipeliner) { names = p.SMembers(ctx, s.configIndex()) }); err != nil {
		return nil, err
	}
	return slices.Sorted(slices.Values(names.Val())), nil
}

// ReadTag returns a config's Tag, without its values.
func (s *Store) ReadTag(ctx context.Context, name string) (string, error) {
	var head *redis.SliceCmd
	if _, err := s.read(ctx, func(p redis.Pipeliner) { head = p.HMGet(ctx, s.key(KindConfig, name), "tag") }); err != nil {
		return "", err
	}
	return cmp.Or(reply(head.Val()).text(0), "0"), nil
}

// ReadHistory reads the config first, so that the history has all its revisions.
func (s *Store) ReadHistory(ctx context.Context, name string) (model.History, error) {
	var hash, entries *redis.MapStringStringCmd
	now, err := s.read(ctx, func(p redis.Pipeliner) {
		hash, entries = p.HGetAll(ctx, s.key(KindConfig, name)), p.HGetAll(ctx, s.key(kindHistory, name))
	})
	if err != nil {
		return model.History{}, err
	}
	config, err := model.FromHash(hash.Val(), now)
	return model.History{Config: config, Entries: entries.Val()}, err
}
