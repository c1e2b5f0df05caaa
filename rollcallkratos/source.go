package rollcallkratos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/go-kratos/kratos/v2/config"
	"github.com/go-kratos/kratos/v2/log"

	"github.com/rollcall/rollcall"
)

// NewSource gives Kratos the keys that are set in cfg, nested at their dots. Like
// [rollcall.Config.Watch], it goes on through an outage, writes back what Redis
// loses, and can start from a StateDir.
//
// T is the struct or protobuf message that the app passes to Scan. A config holds
// text, and T settles whether 123456 is a number or a password. A key that T lacks
// stays text, so an app that never calls Scan can name struct{}.
//
// If a value does not fit T, Load fails, and a running app logs that and takes
// nothing of the revision. Kratos only ever merges, so a key that is unset keeps
// its last value until the app restarts.
//
// Among several sources, Kratos lets the one win that changed last. To have cfg win
// over a file, use [NewSourceOver].
func NewSource[T any](cfg *rollcall.Config) config.Source {
	return &source{cfg: cfg, schema: func() any { return new(T) }}
}

type entries = map[string]rollcall.Entry

type source struct {
	cfg    *rollcall.Config
	schema schema

	mu     sync.Mutex
	loaded entries // what Load last returned
}

// Load watches for a moment, since Read would need Redis.
func (s *source) Load() ([]*config.KeyValue, error) {
	states, err := follow(context.Background(), s.cfg.Watch)
	if err != nil {
		return nil, err
	}
	defer states.cancel()
	state, err := states.receive()
	if err != nil {
		return nil, err
	}
	values, err := s.keyValues(state)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loaded = state.Entries
	return values, nil
}

func (s *source) Watch() (config.Watcher, error) {
	states, err := follow(context.Background(), s.cfg.Watch)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return &configWatcher{watch: states, source: s, last: s.loaded}, nil
}

// keyValues sorts by key, so that db.url is merged over a JSON value of db.
func (s *source) keyValues(state rollcall.ConfigState) ([]*config.KeyValue, error) {
	var values []*config.KeyValue
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(state.Entries)) {
		value, err := s.schema.keyValue(key, state.Entries[key])
		values, faults = append(values, value), append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return nil, fmt.Errorf("%w: revision %d: %w", rollcall.ErrRejected, state.Revision, err)
	}
	return values, nil
}

type configWatcher struct {
	*watch[rollcall.ConfigState]
	source *source
	last   entries // what Kratos has
}

// Next skips a state that Kratos already has, as the first one usually is. Kratos starts
// this watcher before it loads the next source, and two merges at once lose one of them.
func (w *configWatcher) Next() ([]*config.KeyValue, error) {
	for {
		state, err := w.receive()
		if err != nil {
			return nil, err
		}
		if maps.EqualFunc(state.Entries, w.last, func(a, b rollcall.Entry) bool { return a.Value == b.Value }) {
			continue
		}
		values, err := w.source.keyValues(state)
		if err != nil {
			return nil, err
		}
		for key := range w.last {
			if !state.Entries[key].IsSet {
				log.Warnf("rollcall: key %q was unset, but Kratos keeps its last value until the app restarts", key)
			}
		}
		w.last = state.Entries
		return values, nil
	}
}
