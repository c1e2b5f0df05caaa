package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/wire"
)

// A Batch is all that a client has to say to Redis periodically, in one round trip.
type Batch struct {
	Feeds []Feed // whose versions to read

	// What to renew for TTL: at most ClaimBatch leases, ReportBatch statuses, and
	// the process's record.
	TTL     time.Duration
	Claims  []Claim
	Reports []Report
	Process *ProcessWrite
}

// A BatchResult answers a Batch.
type BatchResult struct {
	Versions      []Version // of each feed
	Due           []string  // the services that need a sweep
	WritesRefused bool      // Redis serves reads but refuses writes, while there are some to make

	// If WritesRefused, these are empty.
	Drains  []int64 // of each claim, as from Renew
	Reports []error // of each report; ErrUndeclared if Redis lacks its declaration
	Process error   // ErrMissing if Redis lacks the process's latest record
}

// The modes of batch.lua.
const (
	modeRenew       = "renew"
	modeResync      = "resync"
	modeBriefResync = "brief resync" // renews statuses, but not their schemas
)

// thoroughEvery is how often a resync with reports also renews their schemas, which Redis
// keeps for a week after their last use. The others are brief, and renew only the statuses.
const thoroughEvery = 4

// scriptCall returns the keys and arguments of batch.lua.
func (s *Store) scriptCall(batch Batch, mode string) (keys []string, args []any) {
	keys = []string{s.serviceIndex()}
	args = []any{mode, batch.TTL.Milliseconds(), len(batch.Claims), len(batch.Reports)}
	for _, c := range batch.Claims {
		keys = append(keys, s.serviceKeys(c.Service)[1:]...)
		args = append(args, c.Service, instancePrefix+c.ID, wire.Decimal(c.Started)+" "+c.Owner, c.Seq)
	}
	for _, r := range batch.Reports {
		declaration := ""
		if r.Declare {
			declaration = NewToken() + " " + wire.JSON(r.Schema.Keys)
		}
		r.Status.SchemaID = r.Schema.ID
		keys = append(keys, s.configIndex(), s.key(kindDeclarations, r.Config), s.key(kindStatuses, r.Config))
		args = append(args, r.Config, r.Schema.ID, declaration, r.Status.ID, r.Seq, wire.JSON(r.Status))
	}
	if p := batch.Process; p != nil {
		keys, args = append(keys, s.processesKey()), append(args, p.ID, p.Seq, p.Record)
	}
	return keys, args
}

func decodeBatch(r reply) BatchResult {
	result := BatchResult{Process: r.list(4).err()}
	for i := range r.list(0) {
		result.Due = append(result.Due, r.list(0).text(i))
	}
	for i := range r.list(2) {
		result.Drains = append(result.Drains, r.list(2).number(i))
	}
	for i := range r.list(3) {
		result.Reports = append(result.Reports, r.list(3).list(i).err())
	}
	return result
}

// renew makes only the writes of a batch, and fails if Redis refuses them.
func (s *Store) renew(ctx context.Context, batch Batch) (BatchResult, error) {
	keys, args := s.scriptCall(batch, modeRenew)
	r, err := s.run(ctx, batchScript, keys, args...)
	return decodeBatch(r), err
}

// Exchange makes the batch. It asks Redis even if that is empty.
func (s *Store) Exchange(ctx context.Context, batch Batch) (BatchResult, error) {
	if now, ok := s.timeForQuick(batch); ok {
		if result, enough, err := s.exchangeQuickly(ctx, batch, now); enough || err != nil {
			return result, err
		}
	}
	type answer struct {
		script   reply
		versions []Version
		unlisted []string
	}
	mode := modeResync
	if len(batch.Reports) > 0 && s.reportBatches.Add(1)%thoroughEvery != 0 {
		mode = modeBriefResync
	}
	keys, args := s.scriptCall(batch, mode)
	sent := time.Now()
	a, err := call(ctx, s, func(ctx context.Context) (a answer, err error) {
		var script *redis.Cmd
		var reads versionReads
		send := func(eval func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd) {
			_, _ = s.pipeline(ctx, func(p redis.Pipeliner) { // each command has its own error
				script, reads = eval(ctx, p, keys, args...), s.queueVersions(ctx, p, batch.Feeds)
				reads.listed = s.queueListed(ctx, p, batch.Feeds)
			})
		}
		if send(batchScript.EvalSha); redis.HasErrorPrefix(script.Err(), "NOSCRIPT") {
			send(batchScript.Eval)
		}
		if a.script, err = script.Slice(); err == nil {
			a.versions, a.unlisted, err = reads.result()
		}
		return a, err
	})
	if err != nil {
		return BatchResult{}, err
	}
	if strings.Contains(a.script.text(1), "READONLY") {
		// go-redis has not seen the error, and would stay on a demoted master.
		s.Recover(time.Second)
		_, _ = call(ctx, s, func(ctx context.Context) (int64, error) { return s.probe(ctx, s.rdb).Result() })
	}
	result := decodeBatch(a.script)
	hasWrites := len(batch.Claims)+len(result.Due) > 0 || batch.NeedsScript()
	result.WritesRefused = hasWrites && a.script.text(1) != ""
	s.noteFull(batch, result, sent, a.script.number(5))
	result.Versions, result.Due = a.versions, slices.Compact(slices.Sorted(slices.Values(append(result.Due, a.unlisted...))))
	return result, nil
}

// versionReads are plain commands, which cost Redis less than the same in a script.
type versionReads struct {
	feeds    []Feed
	versions []*redis.StringCmd
	listed   []*redis.FloatSliceCmd // the scores in the index of the services among feeds, if asked for
}

func (s *Store) queueVersions(ctx context.Context, p redis.Pipeliner, feeds []Feed) versionReads {
	reads := versionReads{feeds: feeds, versions: make([]*redis.StringCmd, len(feeds))}
	for i, f := range feeds {
		reads.versions[i] = p.HGet(ctx, s.key(f.Kind, f.Name), "v")
	}
	return reads
}

func (s *Store) queueListed(ctx context.Context, p redis.Pipeliner, feeds []Feed) (listed []*redis.FloatSliceCmd) {
	var services []string
	for _, f := range feeds {
		if f.Kind == KindService {
			services = append(services, f.Name)
		}
	}
	for batch := range slices.Chunk(services, 4*batchSize) {
		listed = append(listed, p.ZMScore(ctx, s.serviceIndex(), batch...))
	}
	return listed
}

// result also names the services that exist but that the index has lost to eviction.
func (r versionReads) result() (versions []Version, unlisted []string, err error) {
	var scores []float64
	for _, cmd := range r.listed {
		scores = append(scores, cmd.Val()...)
	}
	versions = make([]Version, len(r.feeds))
	for i, f := range r.feeds {
		text, err := r.versions[i].Result()
		if Unavailable(err) {
			return nil, nil, err
		}
		version, formatErr := wire.ParseVersion(text)
		if formatErr != nil || err != nil && err != redis.Nil {
			version = wire.Unreadable // the snapshot that follows gives the reason
		}
		versions[i] = version
		if f.Kind == KindService && len(scores) > 0 {
			if text != "" && scores[0] == 0 {
				unlisted = append(unlisted, f.Name)
			}
			scores = scores[1:]
		}
	}
	return versions, unlisted, nil
}
