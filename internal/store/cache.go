package store

import "context"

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
		return s.writeCache(ctx, cache, pack(inv.Origin, "all"))
	}
	return s.writeCache(ctx, cache, pack(inv.Origin, "keys")+pack(inv.Keys...))
}

// OpenCache returns a cache's version, and gives it one if it has none.
func (s *Store) OpenCache(ctx context.Context, cache string) (Version, error) {
	receipt, err := s.writeCache(ctx, cache, "")
	return receipt.Version, err
}

func (s *Store) writeCache(ctx context.Context, cache, change string) (Receipt, error) {
	r, err := s.run(ctx, cacheScript, []string{s.key(KindCache, cache)}, NewToken(), s.Channel(Feed{KindCache, cache}), change)
	if err != nil {
		return Receipt{}, err
	}
	return r.receipt()
}
