package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/wire"
)

// A scriptRun is the last Exchange that ran the script.
type scriptRun struct {
	sent      time.Time
	redisTime int64 // milliseconds
	hadClaims bool
}

var errNeedsScript = errors.New("the batch needs the script")

// exchangeQuickly is a second way to send a batch. It is kept for the size of a fleet: a
// script costs Redis twice as much as all the rest of a batch, and without this, idle
// processes cost Redis about a quarter more CPU.
//
// It takes a batch that only renews leases, soon after one that ran the script, and sends it
// as plain commands. Those cannot use Redis's clock, so it takes the time that the script saw, and
// adds the time that has passed here since. Nor can they see whether another registration has
// taken an ID; the next script finds that out.
// It gives errNeedsScript for any other batch, or if a lease was not extended or a sweep is due.
func (s *Store) exchangeQuickly(ctx context.Context, batch Batch) (BatchResult, error) {
	last := s.lastScript.Load()
	if last == nil || time.Since(last.sent) >= batch.TTL/4 || batch.NeedsScript() || len(batch.Claims) > 0 && !last.hadClaims {
		return BatchResult{}, errNeedsScript
	}
	now := last.redisTime + time.Since(last.sent).Milliseconds()
	var due *redis.StringSliceCmd
	extended := make([]*redis.IntCmd, len(batch.Claims))
	versions, err := call(ctx, s, func(ctx context.Context) ([]Version, error) {
		var reads []*redis.StringCmd
		_, _ = s.pipeline(ctx, func(p redis.Pipeliner) { // each command has its own error
			if len(batch.Claims) == 0 {
				s.probe(ctx, p) // a write keeps a cluster client on the master
			}
			for i, c := range batch.Claims {
				// It only moves a running lease, and only forward: the ID may have a new owner.
				lease := redis.Z{Score: float64(now + batch.TTL.Milliseconds()), Member: instancePrefix + c.ID}
				extended[i] = p.ZAddArgs(ctx, s.key(kindLeases, c.Service), redis.ZAddArgs{XX: true, GT: true, Ch: true, Members: []redis.Z{lease}})
			}
			due = p.ZRangeArgs(ctx, redis.ZRangeArgs{Key: s.serviceIndex(), ByScore: true, Start: "-inf", Stop: wire.Decimal(now), Count: 1})
			reads = s.queueVersions(ctx, p, batch.Feeds)
		})
		if err := due.Err(); err != nil && !Refused(err) {
			return nil, err
		}
		return parseVersions(reads)
	})
	if err != nil {
		return BatchResult{}, err
	}
	if due.Err() != nil || len(due.Val()) > 0 || slices.ContainsFunc(extended, func(moved *redis.IntCmd) bool { return moved.Val() != 1 }) {
		return BatchResult{}, errNeedsScript
	}
	result := BatchResult{Versions: versions}
	for _, c := range batch.Claims {
		result.Drains = append(result.Drains, c.Drain)
	}
	return result, nil
}
