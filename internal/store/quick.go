package store

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// This file is a second way to send a batch, which Exchange alone chooses. It is kept for
// the size of a fleet: without it, idle processes give Redis a third more commands to run.
//
// A script costs Redis twice as much as all the rest of a batch. So a batch that only
// renews leases, soon after one that ran the script, is sent as plain commands. It cannot
// read Redis's clock first, so it adds the time since then to the script's reading. Nor can
// it see whether a record is still its owner's; the next script does that.

// A fullBatch is the last Exchange that ran the script.
type fullBatch struct {
	sent       time.Time
	redisTime  int64 // milliseconds
	sawRecords bool  // it had claims
}

// NeedsScript reports whether the batch has work that only a script can do.
func (r Batch) NeedsScript() bool { return len(r.Reports) > 0 || r.Process != nil }

func (s *Store) noteFull(batch Batch, result BatchResult, sent time.Time, redisTime int64) {
	if result.WritesRefused {
		s.lastFull.Store(nil)
		return
	}
	s.lastFull.Store(&fullBatch{sent: sent, redisTime: redisTime, sawRecords: len(batch.Claims) > 0})
}

// timeForQuick returns Redis's time in milliseconds, if the batch may be a quick one.
func (s *Store) timeForQuick(batch Batch) (now int64, ok bool) {
	last := s.lastFull.Load()
	if last == nil || batch.NeedsScript() || len(batch.Claims) > 0 && !last.sawRecords {
		return 0, false
	}
	age := time.Since(last.sent)
	return last.redisTime + age.Milliseconds(), age < batch.TTL/4
}

// exchangeQuickly reports whether it was enough: every lease has been extended, and
// no service is due for a sweep.
func (s *Store) exchangeQuickly(ctx context.Context, batch Batch, now int64) (result BatchResult, enough bool, err error) {
	type answer struct {
		versions []Version
		enough   bool
	}
	a, err := call(ctx, s, func(ctx context.Context) (a answer, err error) {
		var due *redis.StringSliceCmd
		var reads versionReads
		extended := make([]*redis.IntCmd, len(batch.Claims))
		_, _ = s.pipeline(ctx, func(p redis.Pipeliner) { // each command has its own error
			if len(batch.Claims) == 0 {
				p.ZRem(ctx, s.serviceIndex(), "") // a write keeps a cluster client on the master
			}
			for i, c := range batch.Claims {
				// It only moves a running lease, and only forward: the ID may have a new owner.
				lease := redis.Z{Score: float64(now + batch.TTL.Milliseconds()), Member: instancePrefix + c.ID}
				extended[i] = p.ZAddArgs(ctx, s.key(kindLeases, c.Service), redis.ZAddArgs{XX: true, GT: true, Ch: true, Members: []redis.Z{lease}})
			}
			due = p.ZRangeArgs(ctx, redis.ZRangeArgs{Key: s.serviceIndex(), ByScore: true, Start: "-inf", Stop: strconv.FormatInt(now, 10), Count: 1})
			reads = s.queueVersions(ctx, p, batch.Feeds)
		})
		if err := due.Err(); err != nil && !Refused(err) {
			return a, err
		}
		a.enough = due.Err() == nil && len(due.Val()) == 0
		for _, moved := range extended {
			a.enough = a.enough && moved.Val() == 1
		}
		a.versions, _, err = reads.result()
		return a, err
	})
	result.Versions = a.versions
	for _, c := range batch.Claims {
		result.Drains = append(result.Drains, c.Drain)
	}
	return result, a.enough, err
}
