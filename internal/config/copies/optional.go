package copies

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// An Optional follows a config that the client reads for itself, and can do without.
// It never creates the config, and saves it only once it has been written. Set its
// fields before use. It is safe for concurrent use.
type Optional struct {
	Set  *Set
	Name string

	// Changed gets each new state, one call at a time.
	Changed func(*model.Config)

	// Missing is called at most once, when Load has gone on without the config.
	Missing func(cause error)

	mu      sync.Mutex
	loading *load // the first load, unless that has failed or not begun

	showing sync.Mutex // held during Changed
	shown   *model.Config
}

// A load is one attempt, shared by all who wait for it.
type load struct {
	done chan struct{}
	err  error // set before that
}

// refusedPause is how often a config that Redis refuses is asked for again.
const refusedPause = time.Minute

// Load returns when Changed has had the config, or Missing has said why not: Redis
// refuses it, or is down while the client can start from its state directory. It is
// then tried again in the background. After an error, the next Load tries afresh.
//
// The attempt goes on when ctx ends, or callers with short deadlines would never get through.
func (o *Optional) Load(ctx context.Context) error {
	o.mu.Lock()
	if o.loading == nil {
		started := &load{done: make(chan struct{})}
		o.loading = started
		o.Set.link.Tasks.Go(func() { o.run(started) })
	}
	l := o.loading
	o.mu.Unlock()
	select {
	case <-l.done: // first, so that a load that has ended gives its result even if ctx has ended too
		return l.err
	default:
	}
	select {
	case <-l.done:
		return l.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (o *Optional) run(l *load) {
	life := o.Set.link.Life
	err := o.follow(life)
	// A wrong password does not count as a refusal. It fails every call, and the caller should see that error.
	refused := store.Refused(err) && !store.Unavailable(err) && !store.Unauthenticated(err)
	if refused || errors.Is(err, link.ErrOutage) {
		if errors.Is(err, store.ErrChannelDenied) {
			o.awaitPubSub(life)
		}
		o.Missing(err)
		defer o.retry(err)
	} else if err != nil {
		l.err = cmp.Or(context.Cause(life), err)
		o.mu.Lock()
		o.loading = nil
		o.mu.Unlock()
	}
	close(l.done)
}

// awaitPubSub waits until the connection that a denied channel has broken is replaced.
// Until then, the first load of any other feed would fail with that denial.
func (o *Optional) awaitPubSub(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for errors.Is(o.Set.hub.Barrier(ctx), store.ErrChannelDenied) {
		if task.Sleep(ctx, 10*time.Millisecond) != nil {
			return
		}
	}
}

// retry follows the config as soon as it can. It gives up on a denied channel,
// since each try would break the pub/sub connection.
func (o *Optional) retry(err error) {
	life := o.Set.link.Life
	for failures := 1; err != nil && !errors.Is(err, store.ErrChannelDenied); failures++ {
		pause := task.Backoff(failures, 250*time.Millisecond) // a try costs nothing while Redis is known to be down
		if !errors.Is(err, link.ErrOutage) && !store.Unavailable(err) {
			pause = refusedPause
		}
		if task.Sleep(life, pause) != nil {
			return
		}
		err = o.Set.link.Try(life, o.follow)
	}
}

func (o *Optional) follow(ctx context.Context) error {
	s := o.Set
	// A client with a state directory must start in an outage, even if it has no saved copy of this config.
	mayGoWithout := s.dir != nil && !s.canDoWithoutRedis(o.Name)
	if err := s.link.TryIf(ctx, mayGoWithout, func(ctx context.Context) error { return s.checkReadable(ctx, o.Name) }); err != nil {
		return err
	}
	h, err := s.follow(ctx, o.Name, anySchema)
	if s.dir != nil && store.Unavailable(err) && ctx.Err() == nil {
		return errors.Join(link.ErrOutage, err) // Redis has just gone, or the saved copy is unreadable
	} else if err != nil {
		return err
	}
	h.Attach(func() { o.show(h) }) // until the client closes
	o.show(h)
	return nil
}

func (o *Optional) show(h *Handle) {
	o.showing.Lock()
	defer o.showing.Unlock()
	state := h.State()
	if len(state.Values) > 0 {
		h.Accept(state)
	}
	if o.shown == nil || !o.shown.SameRevision(state) || o.shown.Version.Epoch != state.Version.Epoch {
		o.shown = state
		o.Changed(state)
	}
}
