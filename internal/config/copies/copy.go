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

	mu        sync.Mutex
	readers   []*Handle      // in the order in which they attached; replaced, never changed
	postponed []model.Schema // of the bindings that opened in an outage, until the config has been created
	secrets   []string       // every key that was ever secret, since Redis may lose the schemas that declare them

	// Owned by the feed's goroutine.
	live   *model.Config // nil until Redis has answered
	copies []savedCopy   // from disk, until then
	reader *store.ConfigReader
}

// shown is what readers see.
type shown struct {
	state   *model.Config
	saved   bool // state is from disk, and Redis has not answered yet
	refusal error
}

func (m *localCopy) show(now shown) {
	lacked := m.lacking()
	m.shown.Store(&now)
	m.noteLacking(lacked, now.state.Lacking)
	m.mu.Lock()
	readers := m.readers
	m.mu.Unlock()
	for _, h := range readers {
		h.changed()
	}
}

// createLater has the next Load create the config and mark the schema's secrets.
func (m *localCopy) createLater(schema model.Schema) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.ContainsFunc(m.postponed, func(other model.Schema) bool { return other.ID == schema.ID }) {
		m.postponed = append(m.postponed, schema)
	}
}

// withSecrets adds the secret keys of state to those that the copy remembers, and returns state with all of them secret.
func (m *localCopy) withSecrets(state *model.Config) *model.Config {
	m.mu.Lock()
	defer m.mu.Unlock()
	state = state.WithSecrets(m.secrets)
	m.secrets = state.SecretKeys()
	return state
}

func (*localCopy) LoadsDoHarm() bool        { return false }
func (*localCopy) Flush(bool) time.Duration { return 0 }

func (m *localCopy) Saved() (resume func()) {
	if m.copies = m.set.readAll(m.name); len(m.copies) == 0 {
		return nil
	}
	newest := m.copies[0].config
	return func() { m.show(shown{state: newest, saved: true}) }
}

// Apply shows each event, so that a good revision just before a bad one is not skipped.
func (m *localCopy) Apply(event store.Event) bool {
	if event.Before != m.live.Version { // a Load has changed live and then failed, so the feed still has the older version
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

func (m *localCopy) Load(ctx context.Context, _ store.Version) (feed.Loaded, error) {
	m.reader.Progress = m.warnIfSlow()
	err := m.reconcile(ctx)
	if err == nil {
		err = m.createPostponed(ctx)
	}
	if err != nil {
		if last := m.shown.Load(); last != nil && store.Refused(err) && !store.Unavailable(err) {
			m.show(shown{state: last.state, saved: last.saved, refusal: err})
		}
		return feed.Loaded{}, err
	}
	m.show(shown{state: m.live})
	loaded := feed.Loaded{Version: m.live.Version}
	if m.set.dir != nil { // a snapshot a day keeps the saved copies fresh
		loaded.ReloadIn = confirmEvery - rand.N(confirmEvery/10)
	}
	return loaded, nil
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

// createPostponed does what Open could not do in an outage.
func (m *localCopy) createPostponed(ctx context.Context) error {
	m.mu.Lock()
	schemas := m.postponed
	m.mu.Unlock()
	if len(schemas) == 0 {
		return nil
	}
	for _, schema := range schemas {
		if _, err := m.set.create(ctx, m.name, schema); err != nil {
			return err
		}
	}
	m.mu.Lock()
	m.postponed = m.postponed[len(schemas):]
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
		switch c := m.copies[0]; validityOf(c.config, remote) {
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
	merge, err := m.set.store.Merge(ctx, m.name, local, remote)
	if err != nil || !merge.Needed() {
		return remote, err
	}
	merged, err := m.set.store.WriteBack(ctx, m.name, merge, encryption.ForWriteBack)
	if errors.Is(err, store.ErrReadOnly) {
		return merge.InMemory(), nil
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
