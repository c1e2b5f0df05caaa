// Package copies keeps a client's copies of configs. The fleet is a config's
// replica: a copy holds every key, bound or not, and writes back what Redis has
// lost before any reader sees the loss. With a state directory, copies outlive the process.
package copies

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Set is one client's copies. It is safe for concurrent use.
type Set struct {
	link  *link.Link
	hub   *feed.Hub
	store *store.Store
	dir   *saved.Dir // nil without a state directory

	lackingChanged func()
}

// NewSet does no I/O. dir may be nil. lackingChanged is called when Lacking has another result.
func NewSet(l *link.Link, hub *feed.Hub, s *store.Store, dir *saved.Dir, lackingChanged func()) *Set {
	return &Set{link: l, hub: hub, store: s, dir: dir, lackingChanged: lackingChanged}
}

func feedOf(name string) store.Feed { return store.Feed{Kind: store.KindConfig, Name: name} }

// follow returns a handle on a config once its local copy is loaded or, in an outage,
// has resumed from a saved copy. A config that does not exist is not created.
func (s *Set) follow(ctx context.Context, name, schema string) (*Handle, error) {
	f, m, err := feed.Follow(ctx, s.hub, feedOf(name), func() *localCopy {
		return &localCopy{set: s, name: name, reader: s.store.NewConfigReader(name)}
	})
	if err != nil {
		return nil, err
	}
	return &Handle{feed: f, local: m, schema: schema}, nil
}

// Open follows a config for a binding. It first makes sure that the config exists and
// that schema's secrets are marked. If it goes on through an outage, the local copy
// does that when Redis is back.
//
// A Redis user who may not write the config does neither. Open then fails if there is
// no config, since it cannot tell a new one from one that Redis has lost.
func (s *Set) Open(ctx context.Context, name string, schema model.Schema) (*Handle, error) {
	var opened store.Opening
	err := s.hub.Write(ctx, feedOf(name), func() (store.Receipt, error) { // a feed that is running already may lag behind
		err := s.link.TryIf(ctx, s.canDoWithoutRedis(name), func(ctx context.Context) (err error) {
			opened, err = s.create(ctx, name, schema)
			return err
		})
		return opened.Receipt, err
	})
	outage := errors.Is(err, link.ErrOutage)
	if err != nil && !outage {
		return nil, err
	}

	h, err := s.follow(ctx, name, schema.ID)
	if err == nil && opened.ReadOnly && !h.State().Exists() {
		h.Close()
		return nil, fmt.Errorf("config %s %w", limits.Quote(name), errMayNotCreate)
	}
	if err == nil && outage {
		h.openedOffline = true
		h.local.createLater(schema)
		s.link.Tasks.Go(func() { _ = h.feed.Reload(s.link.Life) }) // the feed repeats it until it succeeds
	}
	return h, err
}

var errMayNotCreate = errors.New("is neither in Redis nor saved in a StateDir, and the Redis user may not create it; " +
	"if it is new, set one of its keys first, and if Redis has lost it, restore it")

// checkReadable lets a user who may not read a config find that out before it subscribes:
// a denied channel would break the pub/sub connection that all feeds share.
func (s *Set) checkReadable(ctx context.Context, name string) error {
	if s.hub.Find(feedOf(name)) != nil || s.canDoWithoutRedis(name) {
		return nil
	}
	_, err := s.store.ReadTag(store.WithCallTimeout(ctx, feed.FirstLoadTimeout), name)
	return err
}

func (s *Set) canDoWithoutRedis(name string) bool {
	return s.dir != nil && (s.hub.Find(feedOf(name)) != nil || len(s.savedSchemas(name)) > 0)
}

// writeBackWait is how long a process that starts waits for others to write a lost config back.
const writeBackWait = time.Second

// create makes sure that a config exists and that the schema's secrets are marked. If Redis
// has just lost it, create waits for the write-back, so that this process does not start on defaults.
func (s *Set) create(ctx context.Context, name string, schema model.Schema) (store.Opening, error) {
	for start := time.Now(); ; {
		opened, err := s.store.OpenConfig(ctx, name, schema.SecretKeys())
		if err != nil || !opened.Lost || time.Since(start) > writeBackWait {
			return opened, err
		}
		if err := task.Sleep(ctx, 20*time.Millisecond); err != nil {
			return opened, err
		}
	}
}
