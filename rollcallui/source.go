package rollcallui

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

const (
	tick = time.Second // between a stream's looks at its page
	// shareFor is how long streams share a read. It is just under a tick, so that
	// one open page reads at every tick, and many read hardly more often.
	shareFor = tick * 9 / 10
	// keepUnchangedFor is how long streams share a config's values and history,
	// which may be large, while nothing shows that they have changed.
	keepUnchangedFor = 30 * time.Second
	patience         = 2 * time.Second // before a request settles for what was last known
)

// A source is everything that the console reads. The keyed memos go by a service's or a config's name.
type source struct {
	op     ops.Operator
	inside inside.Client

	services    memo[[]service]
	processes   memo[[]ops.Process]
	configNames memo[[]string]
	allRollouts memo[[]rollout]

	instances memo[[]rollcall.Instance]
	rollouts  memo[rollout]
	changes   memo[lastChange]
	configs   memo[ops.Config]
	histories memo[[]revision]
}

func newSource(op ops.Operator) *source {
	s := &source{op: op, inside: inside.Of(op.Client)}
	s.services = memo[[]service]{limit: 1, read: s.readServices}
	s.processes = memo[[]ops.Process]{limit: 1, read: whole(op.Processes)}
	s.configNames = memo[[]string]{limit: 1, read: whole(op.Configs)}
	s.allRollouts = memo[[]rollout]{limit: 1, read: whole(s.readAllRollouts)}
	s.instances = memo[[]rollcall.Instance]{limit: 64, read: byName(op.Client.Instances)}
	s.rollouts = memo[rollout]{limit: 256, read: byName(s.readRollout)}
	s.changes = memo[lastChange]{limit: 256, read: s.readLastChange}
	s.configs = memo[ops.Config]{limit: 256, read: s.readConfig}
	s.histories = memo[[]revision]{limit: 64, read: byName(s.readHistory)}
	return s
}

func whole[T any](read func(context.Context) (T, error)) func(context.Context, string, T) (T, error) {
	return func(ctx context.Context, _ string, _ T) (T, error) { return read(ctx) }
}

func byName[T any](read func(context.Context, string) (T, error)) func(context.Context, string, T) (T, error) {
	return func(ctx context.Context, name string, _ T) (T, error) { return read(ctx, name) }
}

type service struct {
	ops.Service
	list []rollcall.Instance
}

func findInstance(services []service, name, id string) (rollcall.Instance, bool) {
	if at, found := slices.BinarySearchFunc(services, name, func(s service, name string) int { return cmp.Compare(s.Name, name) }); found {
		list := services[at].list
		if at, found := slices.BinarySearchFunc(list, id, func(i rollcall.Instance, id string) int { return cmp.Compare(i.ID, id) }); found {
			return list[at], true
		}
	}
	return rollcall.Instance{}, false
}

// readServices also asks for the services of the last read. A Redis that has just
// come back lists none until they have renewed, while the client keeps their instances.
func (s *source) readServices(ctx context.Context, _ string, last []service) ([]service, error) {
	names, err := s.op.Client.Services(ctx)
	if err != nil {
		return nil, err
	}
	for _, known := range last {
		names = append(names, known.Name)
	}
	slices.Sort(names)
	var services []service
	for _, name := range slices.Compact(names) {
		list, err := s.op.Client.Instances(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(list) > 0 {
			services = append(services, service{ops.ServiceOf(name, list), list})
		}
	}
	return services, nil
}

// readConfig drops a history that was read before a key became secret, which an outage would show again.
func (s *source) readConfig(ctx context.Context, name string, last ops.Config) (ops.Config, error) {
	config, err := s.op.Config(ctx, name)
	for key, entry := range config.Entries {
		if entry.Secret && !last.Entries[key].Secret {
			s.histories.forget(name)
			break
		}
	}
	return config, err
}

// forgetUnmasked follows a write, which may have marked secrets even if it failed.
func (s *source) forgetUnmasked(req ops.Request) {
	if len(req.Secrets) > 0 {
		s.configs.forget(req.Config)
		s.histories.forget(req.Config)
	}
}

// A rollout is where a config's processes stand. It holds no value of the config.
type rollout struct {
	Config   string
	Statuses []rollcall.BindingStatus
	Canary   trial // zero if none is running
}

func (s *source) readRollout(ctx context.Context, name string) (rollout, error) {
	statuses, err := s.op.Client.Config(name).Status(ctx)
	if err != nil {
		return rollout{}, err
	}
	canary, err := s.readTrial(ctx, name)
	return rollout{name, statuses, canary}, err
}

func (s *source) readAllRollouts(ctx context.Context) ([]rollout, error) {
	names, err := s.op.Configs(ctx)
	if err != nil {
		return nil, err
	}
	const readers = 4
	rollouts, failures := make([]rollout, len(names)), make([]error, readers)
	var reading sync.WaitGroup
	for reader := range readers {
		reading.Go(func() {
			for i := reader; i < len(names) && failures[reader] == nil; i += readers {
				rollouts[i], failures[reader] = s.readRollout(ctx, names[i])
			}
		})
	}
	reading.Wait()
	return rollouts, cmp.Or(failures...)
}

// A lastChange says when a config's values, its canary or the bindings that declare its keys, were last seen to differ.
type lastChange struct {
	version  string
	canary   string // its ID and target
	bindings []string
	seen     time.Time
}

func (s *source) readLastChange(ctx context.Context, name string, last lastChange) (lastChange, error) {
	r := s.rollouts.get(ctx, name, time.Now().Add(-shareFor), time.Now().Add(readTimeout))
	if r.err != nil {
		return last, r.err
	}
	version, err := inside.Of(s.op.Client).Store.ReadTag(ctx, name)
	if err != nil {
		return last, err
	}
	now := lastChange{version: version, canary: r.value.Canary.ID + r.value.Canary.Target.String(), seen: time.Now()}
	for _, status := range r.value.Statuses {
		now.bindings = append(now.bindings, status.ID)
	}
	if now.version == last.version && now.canary == last.canary && slices.Equal(now.bindings, last.bindings) {
		return last, nil
	}
	return now, nil
}
