package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/reserved"
)

const kindHistory Kind = "history"

// Configs lists, sorted, the configs that were written or bound.
func (s *Store) Configs(ctx context.Context) ([]string, error) {
	names, _, err := readOne(ctx, s, func(p redis.Pipeliner) *redis.StringSliceCmd { return p.SMembers(ctx, s.configIndex()) })
	return slices.Sorted(slices.Values(names)), err
}

// ReadTag returns a config's Tag, without its values.
func (s *Store) ReadTag(ctx context.Context, name string) (string, error) {
	head, err := s.readFields(ctx, s.key(KindConfig, name), "tag")
	return cmp.Or(head.text(0), "0"), err
}

// HasRecipientsKey is [model.Config.HasRecipientsKey] for the cost of one small read.
func (s *Store) HasRecipientsKey(ctx context.Context, name string) (bool, error) {
	fields, err := s.readFields(ctx, s.key(KindConfig, name), "s:"+reserved.Recipients, recipientsField)
	return err == nil && (fields[0] != nil || fields[1] != nil), err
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
