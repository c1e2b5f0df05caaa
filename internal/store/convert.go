package store

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/reserved"
)

var convertScript = script("_changes", "_config", "_apply", "convert")

// Convert applies a change that only gives values another stored form, and replaces
// entries of the history, by field, in the same step. It gives ErrConflict unless the
// config is still at the version that was converted, at which no canary may be running.
func (s *Store) Convert(ctx context.Context, name string, at Version, change model.Change, history map[string]string) (revision int64, err error) {
	own := []string{at.String()}
	for field, entry := range history {
		own = append(own, field, entry)
	}
	revision, _, err = s.applyWith(ctx, convertScript, name, newWrite(change, Basis{}), []string{s.key(kindChunks, name), s.key(kindCanary, name)}, own...)
	return revision, err
}

// HasRecipientsKey is [model.Config.HasRecipientsKey] for the cost of one small read.
func (s *Store) HasRecipientsKey(ctx context.Context, name string) (bool, error) {
	var fields *redis.SliceCmd
	_, err := s.read(ctx, func(p redis.Pipeliner) {
		fields = p.HMGet(ctx, s.key(KindConfig, name), "s:"+reserved.Recipients, recipientsField)
	})
	return err == nil && (fields.Val()[0] != nil || fields.Val()[1] != nil), err
}
