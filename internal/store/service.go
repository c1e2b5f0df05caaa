package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/wire"
)

const (
	kindLeases Kind = "leases"
	kindEnds   Kind = "ends"
)

// serviceKeys lists the keys as the service scripts take them.
func (s *Store) serviceKeys(services ...string) []string {
	keys := append(make([]string, 0, 1+3*len(services)), s.serviceIndex())
	for _, service := range services {
		keys = append(keys, s.key(KindService, service), s.key(kindLeases, service), s.key(kindEnds, service))
	}
	return keys
}

// A Claim is a record that an owner wants in a service.
type Claim struct {
	Service string
	Record
}

// Outcome is the result of one Claim.
type Outcome struct {
	Receipt
	Started, Drain int64
	Err            error // ErrConflict if a later registration owns the ID
}

// MostClaims is the most claims that Put and Renew take in one call.
const MostClaims = 100

// Put stores records. A full Redis refuses only a first registration, so that
// running instances can still drain, return and leave.
func (s *Store) Put(ctx context.Context, claims []Claim) ([]Outcome, error) {
	isFirst := func(c Claim) bool { return c.State == Live && c.Started == 0 }
	args := append(make([]any, 0, 2+4*len(claims)), NewToken(), flag(!slices.ContainsFunc(claims, isFirst)))
	services := make([]string, len(claims))
	for i, c := range claims {
		services[i] = c.Service
		args = append(args, c.Service, s.Channel(Feed{KindService, c.Service}), instancePrefix+c.ID, c.encode())
	}
	r, err := s.run(ctx, putScript, s.serviceKeys(services...), args...)
	if err != nil {
		return nil, err
	}
	outcomes := make([]Outcome, len(claims))
	for i := range outcomes {
		one := r.list(i)
		receipt, err := one.receipt()
		outcomes[i] = Outcome{Receipt: receipt, Started: one.number(3), Drain: one.number(4), Err: err}
	}
	return outcomes, nil
}

// Renew extends leases by ttl. It returns each record's drain counter, or -1
// where the record is missing or out of date.
func (s *Store) Renew(ctx context.Context, ttl time.Duration, claims []Claim) ([]int64, error) {
	result, err := s.renew(ctx, Batch{TTL: ttl, Claims: claims})
	return result.Drains, err
}

// SetDraining sets or lifts an operator's drain. It returns ErrMissing for an unknown ID.
func (s *Store) SetDraining(ctx context.Context, service, id string, draining bool) (Receipt, error) {
	d := Description{Action: ActionUndrain, Name: service, Instance: id}
	if draining {
		d.Action = ActionDrain
	}
	for seen := int64(-1); ; {
		r, err := s.run(ctx, drainScript, append(s.serviceKeys(service), s.changesKey()),
			NewToken(), service, s.Channel(Feed{KindService, service}), instancePrefix+id, flag(draining), seen, remainingField(ctx, service), d.encode(ctx))
		if err != nil {
			return Receipt{}, err
		}
		if r.text(0) != "retry" {
			return r.receipt()
		}
		seen = r.number(1)
	}
}

// PutExpired stores a record of an instance whose lease lapsed so long ago that Redis has
// forgotten it, so that it can be drained. It does nothing if there is a record after all.
func (s *Store) PutExpired(ctx context.Context, service, id string) error {
	// Started is the earliest possible, so that the instance takes its ID back when it returns.
	// Redis then keeps the higher of two drain counters, the instance's and this record's. This
	// one must win, so it starts from the clock. It is even, which means not drained.
	record := Record{ID: id, State: Expired, Started: 1, Owner: NewToken(), Drain: time.Now().Unix() &^ 1, TTL: time.Minute}
	_, err := s.Put(ctx, []Claim{{service, record}})
	return err
}

// ReadService takes a snapshot. It uses no script, which would block Redis several times as long.
func (s *Store) ReadService(ctx context.Context, service string) (Version, Records, error) {
	hash, _, err := s.readHash(ctx, s.key(KindService, service))
	if err != nil {
		return Version{}, Records{}, err
	}
	version, err := wire.ParseVersion(hash["v"])
	if err != nil {
		return Version{}, Records{}, err
	}
	records := Records{Good: make([]Record, 0, len(hash))}
	for field, text := range hash {
		if field != "v" {
			records.add(field, text)
		}
	}
	return version, records, nil
}

// Lapsed returns those of a service's IDs whose lease is not running.
func (s *Store) Lapsed(ctx context.Context, service string, ids []string) (map[string]bool, error) {
	lapsed := map[string]bool{}
	for part := range slices.Chunk(ids, 4*perScript) {
		fields := make([]string, len(part))
		for i, id := range part {
			fields[i] = instancePrefix + id
		}
		deadlines, now, err := readOne(ctx, s, func(p redis.Pipeliner) *redis.FloatSliceCmd {
			return p.ZMScore(ctx, s.key(kindLeases, service), fields...)
		})
		if err != nil {
			return nil, err
		}
		for i, deadline := range deadlines {
			if int64(deadline) < now.UnixMilli() {
				lapsed[part[i]] = true
			}
		}
	}
	return lapsed, nil
}

// Sweep expires the lapsed leases of services, and passes on each event that it
// published. A service that cannot be swept does not stop the others.
func (s *Store) Sweep(ctx context.Context, services []string, published func(service, event string)) error {
	var failure error
	for services = slices.Clone(services); len(services) > 0; {
		part := services[:min(len(services), perScript/5)]
		services = services[len(part):]
		args := []any{NewToken(), perScript}
		for _, service := range part {
			args = append(args, service, s.Channel(Feed{KindService, service}))
		}
		r, err := s.run(ctx, sweepScript, append(s.serviceKeys(part...), s.processesKey()), args...)
		if err != nil {
			return err
		}
		for i, service := range part {
			one := r.list(i)
			if err := one.err(); err != nil {
				failure = err
				continue
			}
			if event := one.text(1); event != "" {
				published(service, event)
			}
			if needsAnother, needsAdopting := one.number(2) == 1, one.number(3) == 1; needsAnother {
				services = append(services, service)
			} else if needsAdopting {
				failure = errors.Join(failure, s.adopt(ctx, service))
			}
		}
	}
	return failure
}

// adopt gives a deadline to the records that have lost theirs to eviction.
func (s *Store) adopt(ctx context.Context, service string) error {
	fields, _, err := readOne(ctx, s, func(p redis.Pipeliner) *redis.StringSliceCmd { return p.HKeys(ctx, s.key(KindService, service)) })
	if err != nil {
		return err
	}
	for part := range slices.Chunk(slices.DeleteFunc(fields, func(field string) bool { return field == "v" }), perScript) {
		if _, err := s.run(ctx, adoptScript, s.serviceKeys(service), append([]any{service}, arguments(part)...)...); err != nil {
			return err
		}
	}
	return nil
}

// IndexedServices lists the services that have any record, and returns Redis's time.
func (s *Store) IndexedServices(ctx context.Context) ([]string, time.Time, error) {
	return readOne(ctx, s, func(p redis.Pipeliner) *redis.StringSliceCmd { return p.ZRange(ctx, s.serviceIndex(), 0, -1) })
}

// Services lists, sorted, the services that have a running lease.
func (s *Store) Services(ctx context.Context) ([]string, error) {
	indexed, now, err := s.IndexedServices(ctx)
	if err != nil {
		return nil, err
	}
	from := strconv.FormatInt(now.UnixMilli(), 10)
	var services []string
	for part := range slices.Chunk(indexed, 4*perScript) {
		counts := make([]*redis.IntCmd, len(part))
		_, err := s.read(ctx, func(p redis.Pipeliner) {
			for i, service := range part {
				counts[i] = p.ZCount(ctx, s.key(kindLeases, service), from, "+inf")
			}
		})
		if err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") { // one bad key hides only its service
			return nil, err
		}
		for i, service := range part {
			if counts[i].Val() > 0 {
				services = append(services, service)
			}
		}
	}
	slices.Sort(services)
	return services, nil
}
