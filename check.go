package rollcall

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// The checker compares every followed feed with Redis once a RefreshInterval,
// on the command connection, so that nothing depends on pub/sub alone. The same
// tick sweeps lapsed leases.
type checker struct {
	start func() // repeatable; an unused client does no I/O
	now   task.Signal
}

func (k *checker) init(c *Client) {
	k.now = task.NewSignal()
	k.start = sync.OnceFunc(func() {
		c.contact.expect(c.opts.RefreshInterval + c.opts.TTL/3)
		c.tasks.Go(c.runChecks)
	})
}

func (c *Client) runChecks() {
	var reaching, sweeping trouble
	for {
		// The last tenth of the interval is a feed's patience with a late event.
		tenth := c.opts.RefreshInterval / 10
		select {
		case <-time.After(7*tenth + rand.N(2*tenth)):
		case <-c.checker.now:
		case <-c.life.Done():
			return
		}

		var due []string
		err := c.background(func(ctx context.Context) (err error) {
			_, due, err = c.check(ctx, false)
			return err
		})
		if err == nil && reaching.failures > 0 {
			c.heart.now.Raise()
		}
		reaching.note(c, err, "cannot reach Redis; serving what is known", "Redis is reachable again")
		if err != nil {
			c.contact.failed()
			continue
		}
		c.services.dropUnused(time.Now())
		_ = c.background(c.sendOwed) // what fails stays owed
		if len(due) > 0 {
			err := c.background(func(ctx context.Context) error { return c.sweep(ctx, due) })
			sweeping.note(c, err, "cannot sweep lapsed leases", "sweeping works again")
		}
	}
}

// check tells each feed that differs from Redis to catch up or, with reread, each
// feed to read a snapshot. It returns those goals and the services due for a sweep.
func (c *Client) check(ctx context.Context, reread bool) (goals []*goal, due []string, err error) {
	feeds := c.subscriber.loadedFeeds()
	names, since := make([]store.Feed, len(feeds)), make([]store.Version, len(feeds))
	for i, f := range feeds {
		names[i], since[i] = f.name, f.position()
	}
	checked, err := c.store.Check(ctx, names)
	if err != nil {
		return nil, nil, err
	}
	c.contact.checked(checked.Stalled)
	for i, f := range feeds {
		// A cache has nothing to read again, and a read could overtake an event and clear it.
		force := reread && f.name.Kind != store.KindCache
		if target := checked.Versions[i]; force || target != since[i] {
			goals = append(goals, f.pursue(&goal{since: since[i], target: target, reread: force, awaited: reread}))
		}
	}
	return goals, checked.Due, nil
}

// sweep expires lapsed leases. Just after an outage it does nothing, since all
// leases have lapsed and their owners are about to renew them.
func (c *Client) sweep(ctx context.Context, services []string) error {
	if regained, lost := c.contact.regained(); lost || time.Since(regained) < c.opts.TTL/2 {
		return nil
	}
	return c.store.Sweep(ctx, services, func(service, event string) {
		if f := c.subscriber.feed(serviceFeed(service)); f != nil {
			f.post(mail{event: event, own: true})
		}
	})
}

// contact records when Redis last answered and when the last outage ended.
type contact struct {
	mu       sync.Mutex
	last     time.Time
	failing  bool
	stalled  bool          // at the last check
	resumed  time.Time     // zero if there has been no outage
	silence  time.Duration // a longer gap between answers is an outage; 0 until checks start
	deadline time.Time     // when that gap is reached
}

// expect makes a gap count as an outage even if no call fails, as when Redis or
// this process is paused.
func (t *contact) expect(silence time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.silence, t.deadline = silence, time.Now().Add(silence)
}

func (t *contact) lostAt(now time.Time) bool {
	return t.failing || t.silence > 0 && now.After(t.deadline)
}

func (t *contact) replied() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.lostAt(now) {
		t.resumed = now
	}
	t.last, t.failing, t.deadline = now, false, now.Add(t.silence)
}

func (t *contact) failed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failing = true
}

// checked counts it as an outage that Redis refuses heartbeats, as with a full
// disk or too few replicas, though it answers this client.
func (t *contact) checked(stalled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if stalled || t.stalled {
		t.resumed = time.Now()
	}
	t.stalled = stalled
}

func (t *contact) status() (last time.Time, connected bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last, !t.last.IsZero() && !t.failing
}

// regained returns when the last outage ended, and whether one is going on.
func (t *contact) regained() (at time.Time, lost bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.resumed, t.lostAt(time.Now())
}
