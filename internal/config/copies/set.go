// Package copies keeps a client's copies of configs. The fleet is a config's
// replica: a copy holds every key, bound or not, and writes back what Redis has
// lost before any reader sees the loss. With a state directory, copies outlive the process.
package copies

import (
	"context"
	"errors"
	"fmt"
	"sync"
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
	mu             sync.Mutex
	lacking        map[string][]string // guarded by mu
}

// NewSet does no I/O. dir may be nil. lackingChanged is called when Lacking has another result.
func NewSet(l *link.Link, hub *feed.Hub, s *store.Store, dir *saved.Dir, lackingChanged func()) *Set {
	return &Set{link: l, hub: hub, store: s, dir: dir, lackingChanged: lackingChanged, lacking: map[string][]string{}}
}

func feedOf(name string) store.Feed { return store.Feed{Kind: store.KindConfig, Name: name} }

// Follow returns a handle on a config once its local copy is loaded or, in an outage,
// has resumed from a saved copy. A config that does not exist is not created.
func (s *Set) Follow(ctx context.Context, name string) (*Handle, error) {
	return s.follow(ctx, name, anySchema)
}

func (s *Set) follow(ctx context.Context, name, schema string) (*Handle, error) {
	f, m, err := feed.Follow(ctx, s.hub, feedOf(name), func() *localCopy { return newLocalCopy(s, name) })
	if err != nil {
		return nil, err
	}
	return &Handle{feed: f, local: m, schema: schema}, nil
}

// Open is Follow for a binding: it first makes sure that the config exists and
// that schema's secrets are marked. If it goes on through an outage, the local copy
// does that when Redis is back.
//
// A Redis user who may not write the config does neither. Open then fails if there is
// no config, since it cannot tell a new one from one that Redis has lost.
func (s *Set) Open(ctx context.Context, name string, schema model.Schema) (*Handle, error) {
	secrets := schema.SecretKeys()
	var opened store.Opening
	create := func(ctx context.Context) (err error) {
		opened, err = s.create(ctx, name, secrets)
		return err
	}
	write := s.hub.BeginWrite(feedOf(name))
	var err error
	if s.canDoWithoutRedis(name) {
		err = s.link.Try(ctx, create)
	} else {
		err = create(ctx)
	}
	outage := errors.Is(err, link.ErrOutage)
	if err == nil {
		write.Landed(opened.Receipt)
		write.Await(ctx) // a feed that was already running may lag behind
	} else if !outage {
		return nil, err
	}

	h, err := s.follow(ctx, name, schema.ID)
	if err == nil && opened.ReadOnly && !h.State().Exists() {
		h.Close()
		return nil, fmt.Errorf("config %s %w", limits.Quote(name), errMayNotCreate)
	}
	if err == nil && outage {
		h.openedOffline = true
		h.local.createLater(secrets)
		s.link.Tasks.Go(func() { _ = h.feed.Reload(s.link.Life) }) // the feed repeats it until it succeeds
	}
	return h, err
}

var errMayNotCreate = errors.New("is neither in Redis nor saved in a StateDir, and the Redis user may not create it; " +
	"if it is new, set one of its keys first, and if Redis has lost it, restore it")

// checkReadable lets a user who may not read a config find that out before it subscribes:
// a denied channel would break the pub/sub connection that all feeds share.
func (s *Set) checkReadable(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, firstLoadTimeout)
	defer cancel()
	_, err := s.store.ReadTag(ctx, name)
	return err
}

// firstLoadTimeout bounds each call of a first load, which has one attempt.
const firstLoadTimeout = 10 * time.Second

func (s *Set) canDoWithoutRedis(name string) bool {
	return s.dir != nil && (s.hub.Find(feedOf(name)) != nil || len(s.savedSchemas(name)) > 0)
}

// create makes sure that a config exists and that secrets are marked. If Redis has
// just lost it, create gives running clients a moment to write it back, so that
// this process does not start on defaults.
func (s *Set) create(ctx context.Context, name string, secrets []string) (store.Opening, error) {
	for start := time.Now(); ; {
		opened, err := s.store.OpenConfig(ctx, name, secrets)
		if err != nil || !opened.Lost || time.Since(start) > time.Second {
			return opened, err
		}
		if err := task.Sleep(ctx, 20*time.Millisecond); err != nil {
			return opened, err
		}
	}
}
