package copies

import (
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

	mu      sync.Mutex // held during Changed
	settled bool       // it is followed, or Load no longer waits for it
	handle  *Handle
	shown   *model.Config
}

// refusedPause is how often a config that Redis refuses is asked for again.
const refusedPause = time.Minute

// Load returns when Changed has had the config, or Missing has said why not: Redis
// refuses it, or is down while the client can start from its state directory. It is
// then tried again in the background. After an error, the next Load tries afresh.
func (o *Optional) Load(ctx context.Context) error {
	o.mu.Lock()
	settled := o.settled
	o.mu.Unlock()
	if settled {
		return nil
	}
	err := o.follow(ctx)
	refused := store.Refused(err) && !store.Unavailable(err)
	if !refused && !errors.Is(err, link.ErrOutage) {
		return err
	}
	if errors.Is(err, store.ErrChannelDenied) {
		o.awaitPubSub(ctx)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.settled {
		o.settled = true
		o.Missing(err)
		o.Set.link.Tasks.Go(func() { o.retry(err) })
	}
	return nil
}

// awaitPubSub waits until the connection that a denied channel has broken is replaced.
// Until then, the first load of any other feed would fail with that denial.
func (o *Optional) awaitPubSub(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for errors.Is(o.Set.hub.Barrier(ctx), store.ErrChannelDenied) && task.Sleep(ctx, 10*time.Millisecond) == nil { //nolint:revive // the condition does the work
	}
}

// retry gives up on a denied channel, since each try would break the pub/sub connection.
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
	if !s.canDoWithoutRedis(o.Name) {
		read := func(ctx context.Context) error { return s.checkReadable(ctx, o.Name) }
		var err error
		if s.dir != nil {
			err = s.link.Try(ctx, read)
		} else {
			err = read(ctx)
		}
		if err != nil {
			return err
		}
	}
	h, err := s.Follow(ctx, o.Name)
	if s.dir != nil && store.Unavailable(err) && ctx.Err() == nil {
		return errors.Join(link.ErrOutage, err) // Redis has just gone, or the saved copy is unreadable
	} else if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.handle != nil { // another Load was first
		h.Close()
		return nil
	}
	o.handle, o.settled = h, true
	h.Attach(func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.show()
	})
	o.show()
	return nil
}

// show needs mu.
func (o *Optional) show() {
	state := o.handle.State()
	if len(state.Values) > 0 {
		o.handle.Accept(state)
	}
	if o.shown == nil || !o.shown.SameRevision(state) || o.shown.Version.Epoch != state.Version.Epoch {
		o.shown = state
		o.Changed(state)
	}
}
