package copies

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A localCopy is the [feed.View] of one config.
type localCopy struct {
	set   *Set
	name  string
	shown atomic.Pointer[shown] // set before any Handle exists

	mu      sync.Mutex
	readers []reader // replaced, never changed in place
	owed    *opening // what Open could not do in an outage
	secrets []string // all that it has known: Redis may lose the schemas that declare them

	// Owned by the feed's goroutine.
	live     *model.Config // nil until Redis has answered
	copies   []savedCopy   // from disk, until then
	reader   *store.ConfigReader
	failures int // of Load, in a row
}

// shown is what readers see.
type shown struct {
	state   *model.Config
	saved   bool // state is from disk, and Redis has not answered yet
	refusal error
}

type reader struct {
	handle  *Handle
	changed func()
}

type opening struct{ secrets []string }

func newLocalCopy(s *Set, name string) *localCopy {
	return &localCopy{set: s, name: name, reader: s.store.NewConfigReader(name)}
}

func (m *localCopy) attach(r reader) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readers = append(slices.Clip(m.readers), r)
}

func (m *localCopy) detach(h *Handle) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readers = slices.DeleteFunc(slices.Clone(m.readers), func(r reader) bool { return r.handle == h })
}

func (m *localCopy) show(now shown) {
	m.noteLacking(m.shown.Swap(&now), now.state.Lacking)
	m.mu.Lock()
	readers := m.readers
	m.mu.Unlock()
	for _, r := range readers {
		r.changed()
	}
}

// createLater has the next Load create the config and mark secrets.
func (m *localCopy) createLater(secrets []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.owed != nil {
		secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(secrets, m.owed.secrets))))
	}
	m.owed = &opening{secrets}
}

// withSecrets returns state with all the secrets that the copy has known, and remembers state's.
func (m *localCopy) withSecrets(state *model.Config) *model.Config {
	m.mu.Lock()
	defer m.mu.Unlock()
	state = state.WithSecrets(m.secrets)
	m.secrets = state.SecretKeys()
	return state
}

func (*localCopy) Policy() feed.Policy      { return feed.Policy{SelfTimed: true} }
func (*localCopy) Flush(bool) time.Duration { return 0 }

// Saved implements [feed.Resumer].
func (m *localCopy) Saved() (resume func()) {
	if m.copies = m.set.readAll(m.name); len(m.copies) == 0 {
		return nil
	}
	newest := m.copies[0].config
	return func() { m.show(shown{state: newest, saved: true}) }
}

// ReloadIn implements [feed.Reloader]. A snapshot a day keeps the saved copies fresh.
func (m *localCopy) ReloadIn() time.Duration {
	if m.set.dir == nil {
		return 0
	}
	return confirmEvery - rand.N(confirmEvery/10)
}

// Apply shows each event, so that a good revision just before a bad one is not skipped.
func (m *localCopy) Apply(event store.Event) bool {
	if event.Before != m.live.Version { // a Load has got further, and then failed
		return false
	}
	next, inOrder := m.live.Next(event.After, event.Change)
	if next == nil {
		return false
	}
	m.live = next
	m.show(shown{state: next})
	return inOrder
}

func (m *localCopy) Load(ctx context.Context, _ store.Version) (store.Version, error) {
	m.reader.Timeout, m.reader.Progress = m.callTimeout(), m.warnIfSlow()
	err := m.reconcile(ctx)
	if err == nil {
		err = m.payOwed(ctx)
	}
	if err == nil {
		m.failures = 0
		m.show(shown{state: m.live})
		return m.live.Version, nil
	}
	m.failures++
	if last := m.shown.Load(); last != nil && store.Refused(err) && !store.Unavailable(err) {
		m.show(shown{state: last.state, saved: last.saved, refusal: err})
	}
	return store.Version{}, err
}

// callTimeout bounds each call of a Load. The first attempt to catch up is short,
// in case its connection is dead; later ones leave time for a slow link.
func (m *localCopy) callTimeout() time.Duration {
	if m.shown.Load() == nil {
		return firstLoadTimeout
	}
	return m.set.link.CallTimeout() << min(m.failures, 4)
}

// warnIfSlow returns a function that logs, once, that a download is taking long.
func (m *localCopy) warnIfSlow() func() {
	began, warned := time.Now(), false
	return func() {
		if l := m.set.link; !warned && time.Since(began) > l.CallTimeout() {
			warned = true
			l.Log.Warn("rollcall: a large value is slow to arrive; later changes wait for it", "config", m.name)
		}
	}
}

func (m *localCopy) payOwed(ctx context.Context) error {
	m.mu.Lock()
	owed := m.owed
	m.mu.Unlock()
	if owed == nil {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, time.Second+m.callTimeout())
	defer cancel()
	if _, err := m.set.create(bounded, m.name, owed.secrets); err != nil {
		return err
	}
	m.mu.Lock()
	if m.owed == owed {
		m.owed = nil
	}
	m.mu.Unlock()
	return m.reconcile(ctx)
}

// reconcile reads the config, writes back what Redis lacks, and makes the result live.
func (m *localCopy) reconcile(ctx context.Context) error {
	var known []*model.Config
	if m.live != nil {
		known = append(known, m.live)
	}
	for _, c := range m.copies {
		known = append(known, c.config)
	}
	var last []*model.Config // what the attempt before has read
	for conflicts := 1; ; conflicts++ {
		remote, err := m.reader.Read(ctx, slices.Concat(known, last)...)
		if err != nil {
			return err
		}
		merged, err := m.writeBackAll(ctx, remote)
		if err == nil {
			m.live, m.copies = merged, nil
		}
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		// Another client has written first, or is writing back just now.
		last = []*model.Config{remote}
		if err := task.Sleep(ctx, task.Backoff(conflicts, time.Second)/5); err != nil {
			return err
		}
	}
}

// writeBackAll writes back the live state or, at the start, each fresh saved copy.
func (m *localCopy) writeBackAll(ctx context.Context, remote *model.Config) (*model.Config, error) {
	if m.live != nil {
		return m.writeBack(ctx, m.withSecrets(m.live), remote)
	}
	for ; len(m.copies) > 0; m.copies = m.copies[1:] {
		switch c := m.copies[0]; judge(c.config, remote) {
		case fresh:
			var err error
			if remote, err = m.writeBack(ctx, c.config, remote); err != nil {
				return nil, err
			}
		case foreign:
			m.set.link.Log.Warn("rollcall: the saved copy of a config is of another Redis; dropping it", "config", m.name)
			m.set.drop(m.name, c.schema)
		case removed:
			m.set.drop(m.name, c.schema)
		case stale:
		}
	}
	return remote, nil
}

func (m *localCopy) writeBack(ctx context.Context, local, remote *model.Config) (*model.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, m.callTimeout())
	defer cancel()
	merged, err := m.set.store.Restore(ctx, m.name, local, remote, encryption.ForWriteBack)
	if errors.Is(err, store.ErrReadOnly) {
		return m.keepInMemory(ctx, local, remote)
	}
	switch log := m.set.link.Log; {
	case err != nil, merged.Revision == remote.Revision:
	case local.Version.Epoch == remote.Version.Epoch:
		log.Warn("rollcall: Redis went back to an earlier state of a config; wrote it back",
			"config", m.name, "found", remote.Revision, "revision", merged.Revision)
	default:
		log.Warn("rollcall: Redis lost a config; wrote it back", "config", m.name, "revision", merged.Revision)
	}
	return merged, err
}
