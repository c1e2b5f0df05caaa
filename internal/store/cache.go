package store

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/wire"
)

// An Invalidation is the change in a cache's event.
type Invalidation struct {
	Origin string // the client that sent it
	All    bool
	Keys   []string
}

// DecodeInvalidation reads anything but a list of keys as All, which is always safe.
func DecodeInvalidation(change []string) Invalidation {
	if len(change) < 2 {
		return Invalidation{All: true}
	}
	if change[1] != "keys" {
		return Invalidation{Origin: change[0], All: true}
	}
	return Invalidation{Origin: change[0], Keys: change[2:]}
}

// Invalidate publishes an invalidation.
func (s *Store) Invalidate(ctx context.Context, cache string, inv Invalidation) (Receipt, error) {
	if inv.All {
		return s.writeCache(ctx, cache, wire.Pack(inv.Origin, "all"))
	}
	return s.writeCache(ctx, cache, wire.Pack(inv.Origin, "keys")+wire.Pack(inv.Keys...))
}

// OpenCache returns a cache's version, and gives it one if it has none.
func (s *Store) OpenCache(ctx context.Context, cache string) (Version, error) {
	receipt, err := s.writeCache(ctx, cache, "")
	return receipt.Version, err
}

func (s *Store) writeCache(ctx context.Context, cache, change string) (Receipt, error) {
	r, err := s.run(ctx, cacheScript, []string{s.key(KindCache, cache), s.cacheIndex()},
		NewToken(), s.Channel(Feed{KindCache, cache}), change, cache, CacheKept.Milliseconds())
	if err != nil {
		return Receipt{}, err
	}
	return r.receipt()
}

// CacheKept is how long a cache stays in Redis after its last follower.
const CacheKept = time.Hour

func (s *Store) cacheIndex() string { return s.keyPrefix + "caches" }

// SweepCaches keeps the followed caches for CacheKept, and removes those that nobody has kept.
func (s *Store) SweepCaches(ctx context.Context, followed []string) error {
	if err := s.sweepCaches(ctx, followed, true); err != nil {
		return err
	}
	for {
		var oldest *redis.ZSliceCmd
		now, err := s.read(ctx, func(p redis.Pipeliner) { oldest = p.ZRangeWithScores(ctx, s.cacheIndex(), 0, batchSize-1) })
		if err != nil {
			return err
		}
		var overdue []string
		for _, z := range oldest.Val() {
			if int64(z.Score) < now.UnixMilli() {
				overdue = append(overdue, z.Member.(string))
			}
		}
		if err := s.sweepCaches(ctx, overdue, false); err != nil || len(overdue) < batchSize {
			return err
		}
	}
}

func (s *Store) sweepCaches(ctx context.Context, caches []string, followed bool) error {
	for batch := range slices.Chunk(caches, batchSize) {
		keys, args := []string{s.cacheIndex()}, []any{CacheKept.Milliseconds()}
		for _, cache := range batch {
			keys, args = append(keys, s.key(KindCache, cache)), append(args, cache, s.Channel(Feed{KindCache, cache}), flag(followed))
		}
		if _, err := s.run(ctx, sweepCachesScript, keys, args...); err != nil {
			return err
		}
	}
	return nil
}
