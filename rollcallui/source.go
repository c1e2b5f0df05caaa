package rollcallui

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/tool/events"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

const (
	tick = time.Second // how often a stream renders its page
	// shareFor is how long streams share a read. It is just under a tick, so that
	// one open page reads at every tick, and many read hardly more often.
	shareFor = tick * 9 / 10
	// keepUnchangedFor is how long streams share a config's values and history,
	// which may be large, while nothing shows that they have changed.
	keepUnchangedFor = 30 * time.Second
	patience         = 2 * time.Second // how long a request waits for Redis before it shows what was last known
)

// A source is everything that the console reads. The keyed memos go by a service's or a config's name.
type source struct {
	op     ops.Operator
	inside inside.Client

	overview    memo[ops.Overview]
	services    memo[map[string][]rollcall.Instance]
	processes   memo[[]ops.Process]
	routing     memo[ops.Routing]
	configNames memo[[]string]
	allRollouts memo[[]ops.ConfigRollout]
	events      memo[[]events.Event]

	instances memo[[]rollcall.Instance]
	traffic   memo[trafficLog]
	rollouts  memo[ops.ConfigRollout]
	changes   memo[lastChange]
	configs   memo[ops.Config]
	histories memo[[]revision]
}

func newSource(op ops.Operator) *source {
	s := &source{op: op, inside: inside.Of(op.Client)}
	s.overview = memo[ops.Overview]{limit: 1, read: s.readOverview}
	s.services = memo[map[string][]rollcall.Instance]{limit: 1, read: s.readServices}
	s.processes = memo[[]ops.Process]{limit: 1, read: whole(op.Processes)}
	s.routing = memo[ops.Routing]{limit: 1, read: whole(op.Routing)}
	s.configNames = memo[[]string]{limit: 1, read: whole(op.Configs)}
	s.allRollouts = memo[[]ops.ConfigRollout]{limit: 1, read: whole(op.ConfigRollouts)}
	s.events = memo[[]events.Event]{limit: 1, read: s.readEvents}
	s.instances = memo[[]rollcall.Instance]{limit: 64, read: byName(op.AllInstances)}
	s.traffic = memo[trafficLog]{limit: maxStreams, read: s.countTraffic}
	s.rollouts = memo[ops.ConfigRollout]{limit: 256, read: byName(op.ConfigRollout)}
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

func (s *source) readOverview(ctx context.Context, _ string, last ops.Overview) (ops.Overview, error) {
	return s.op.Overview(ctx, slices.Collect(maps.Keys(last.Services))...)
}

func (s *source) readServices(ctx context.Context, _ string, last map[string][]rollcall.Instance) (map[string][]rollcall.Instance, error) {
	return s.op.EveryInstance(ctx, slices.Collect(maps.Keys(last)))
}

// readConfig forgets the config's history when a key has become secret. That copy has the key's
// values in plain text, and in an outage it would be shown as the last one known.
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

// forgetUnmasked drops the copies that show keys which req has made secret. It is called
// after a failed write too, since one whose answer was lost may have been made.
func (s *source) forgetUnmasked(req ops.Request) {
	if len(req.Secrets) > 0 {
		s.configs.forget(req.Config)
		s.histories.forget(req.Config)
	}
}

// A lastChange is a cheap summary of a config, from which a stream learns that it must read
// the values again. It covers the bindings too, since they declare the keys and their defaults.
type lastChange struct {
	version  string
	canary   string // its ID and target
	bindings []string
	seen     time.Time // when one of the above was last found to have changed
}

func (s *source) readLastChange(ctx context.Context, name string, last lastChange) (lastChange, error) {
	r := s.rollouts.get(ctx, name, time.Now().Add(-shareFor), time.Now().Add(readTimeout))
	if r.err != nil {
		return last, r.err
	}
	version, err := s.inside.Store.ReadTag(ctx, name)
	if err != nil {
		return last, err
	}
	now := lastChange{version: version, seen: time.Now()}
	if k := r.value.Canary; k != nil {
		now.canary = k.ID + k.Target.String()
	}
	for _, status := range r.value.Statuses {
		now.bindings = append(now.bindings, status.ID)
	}
	if now.version == last.version && now.canary == last.canary && slices.Equal(now.bindings, last.bindings) {
		return last, nil
	}
	return now, nil
}
