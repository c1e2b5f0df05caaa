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
	return receiptOf(s.run(ctx, cacheScript, []string{s.key(KindCache, cache), s.cacheIndex()},
		NewToken(), s.Channel(Feed{KindCache, cache}), change, cache, CacheKept.Milliseconds()))
}

// CacheKept is how long a cache stays in Redis after its last follower.
const CacheKept = time.Hour

func (s *Store) cacheIndex() string { return s.keyPrefix + "caches" }

// ExpireCaches keeps the followed caches for CacheKept, and removes those that nobody has kept.
func (s *Store) ExpireCaches(ctx context.Context, followed []string) error {
	if err := s.expireCaches(ctx, followed, true); err != nil {
		return err
	}
	for {
		oldest, now, err := readOne(ctx, s, func(p redis.Pipeliner) *redis.ZSliceCmd {
			return p.ZRangeWithScores(ctx, s.cacheIndex(), 0, perScript-1)
		})
		if err != nil {
			return err
		}
		var unkept []string
		for _, z := range oldest {
			if int64(z.Score) < now.UnixMilli() {
				unkept = append(unkept, z.Member.(string))
			}
		}
		if err := s.expireCaches(ctx, unkept, false); err != nil || len(unkept) < perScript {
			return err
		}
	}
}

func (s *Store) expireCaches(ctx context.Context, caches []string, followed bool) error {
	for part := range slices.Chunk(caches, perScript) {
		keys, args := []string{s.cacheIndex()}, []any{CacheKept.Milliseconds()}
		for _, cache := range part {
			keys, args = append(keys, s.key(KindCache, cache)), append(args, cache, s.Channel(Feed{KindCache, cache}), flag(followed))
		}
		if _, err := s.run(ctx, expireCachesScript, keys, args...); err != nil {
			return err
		}
	}
	return nil
}
