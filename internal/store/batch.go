package store

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/wire"
)

// A Batch is all that a client has to say to Redis periodically, in one round trip.
type Batch struct {
	Feeds []Feed // whose versions to read

	// What to renew for TTL: at most MostClaims leases, MostReports statuses, and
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

	refusal   string // why Redis refuses writes, also if there are none to make
	redisTime int64  // when the script ran, in milliseconds
}

// The modes of batch.lua.
const (
	modeRenew       = "renew"
	modeResync      = "resync"
	modeBriefResync = "brief resync" // renews statuses, but not their schemas
)

// Of the resyncs that renew statuses, one in thoroughEvery also renews their schemas. That is
// enough, since Redis keeps a schema for a week after its last use.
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
	result := BatchResult{refusal: r.text(1), Process: r.list(4).err(), redisTime: r.number(5)}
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

// NeedsScript reports whether the batch has work that only a script can do.
func (b Batch) NeedsScript() bool { return len(b.Reports) > 0 || b.Process != nil }

// Exchange makes the batch. It asks Redis even if that is empty.
func (s *Store) Exchange(ctx context.Context, batch Batch) (BatchResult, error) {
	if result, err := s.exchangeQuickly(ctx, batch); !errors.Is(err, errNeedsScript) {
		return result, err
	}
	sent := time.Now()
	result, err := call(ctx, s, func(ctx context.Context) (BatchResult, error) { return s.exchangeByScript(ctx, batch) })
	if err != nil {
		return BatchResult{}, err
	}
	if strings.Contains(result.refusal, "READONLY") {
		// The script has caught the error, so go-redis would stay on the demoted master. A probe shows it the error.
		s.Recover(time.Second)
		_, _ = call(ctx, s, func(ctx context.Context) (int64, error) { return s.probe(ctx, s.rdb).Result() })
	}
	if result.WritesRefused {
		s.lastScript.Store(nil)
	} else {
		s.lastScript.Store(&scriptRun{sent: sent, redisTime: result.redisTime, hadClaims: len(batch.Claims) > 0})
	}
	return result, nil
}

func (s *Store) exchangeByScript(ctx context.Context, batch Batch) (BatchResult, error) {
	mode := modeResync
	if len(batch.Reports) > 0 && s.reportBatches.Add(1)%thoroughEvery != 0 {
		mode = modeBriefResync
	}
	keys, args := s.scriptCall(batch, mode)
	var services []string
	for _, f := range batch.Feeds {
		if f.Kind == KindService {
			services = append(services, f.Name)
		}
	}
	var script *redis.Cmd
	var versions []*redis.StringCmd
	var indexed []*redis.FloatSliceCmd
	send := func(eval func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd) {
		_, _ = s.pipeline(ctx, func(p redis.Pipeliner) { // each command has its own error
			script, versions = eval(ctx, p, keys, args...), s.queueVersions(ctx, p, batch.Feeds)
			indexed = nil
			for part := range slices.Chunk(services, 4*perScript) {
				indexed = append(indexed, p.ZMScore(ctx, s.serviceIndex(), part...))
			}
		})
	}
	if send(batchScript.EvalSha); redis.HasErrorPrefix(script.Err(), "NOSCRIPT") {
		send(batchScript.Eval)
	}
	r, err := script.Slice()
	if err != nil {
		return BatchResult{}, err
	}
	result := decodeBatch(r)
	result.WritesRefused = result.refusal != "" && (len(batch.Claims)+len(result.Due) > 0 || batch.NeedsScript())

	// A service that exists, and that the index has lost to eviction, needs a sweep to get back in.
	var scores []float64
	for _, part := range indexed {
		scores = append(scores, part.Val()...)
	}
	for i, f := range batch.Feeds {
		if f.Kind == KindService && len(scores) > 0 {
			if scores[0] == 0 && versions[i].Val() != "" {
				result.Due = append(result.Due, f.Name)
			}
			scores = scores[1:]
		}
	}
	result.Due = slices.Compact(slices.Sorted(slices.Values(result.Due)))
	result.Versions, err = parseVersions(versions)
	return result, err
}

// queueVersions reads with plain commands, which cost Redis less than the same in a script.
func (s *Store) queueVersions(ctx context.Context, p redis.Pipeliner, feeds []Feed) []*redis.StringCmd {
	reads := make([]*redis.StringCmd, len(feeds))
	for i, f := range feeds {
		reads[i] = p.HGet(ctx, s.key(f.Kind, f.Name), "v")
	}
	return reads
}

func parseVersions(reads []*redis.StringCmd) ([]Version, error) {
	versions := make([]Version, len(reads))
	for i, read := range reads {
		text, err := read.Result()
		if Unavailable(err) {
			return nil, err
		}
		version, formatErr := wire.ParseVersion(text)
		if formatErr != nil || err != nil && err != redis.Nil {
			version = wire.Unreadable // the snapshot that follows gives the reason
		}
		versions[i] = version
	}
	return versions, nil
}
