package httpcall

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/retry"
	"github.com/rollcall/rollcall/internal/call/route"
)

// A Timeout is the error of an attempt that the route's timeout or try-timeout has ended.
type Timeout struct {
	setting route.Name
	limit   time.Duration
}

func (t *Timeout) Error() string {
	return fmt.Sprintf("no answer within the route's %s of %v", t.setting, t.limit)
}

func (t *Timeout) Unwrap() error { return context.DeadlineExceeded }

// result returns the result of the attempt that timed out. broken is what that would
// have been had its connection broken instead, and tells whether the request was sent.
func (t *Timeout) result(broken retry.Result) retry.Result {
	switch {
	case t.setting == route.NameTimeout:
		return retry.Final
	case broken == retry.NotRun:
		return retry.NotRun
	}
	return retry.TimedOut
}

// A countdown cancels an attempt that has waited too long for its headers. It stands
// still while the request's body is being written, so that it never cuts an upload.
// stop and uploadTime take a nil countdown, for an attempt without a timeout.
type countdown struct {
	timeout Timeout

	mu       sync.Mutex // net/http writes on a goroutine of its own
	timer    *time.Timer
	due      time.Duration // when the time runs out, not counting uploads
	uploaded time.Duration // the time that uploads have taken
	pausedAt time.Duration // 0 unless it is paused
	stopped  bool
}

// startCountdown times an attempt by the try-timeout or by the call's deadline, whichever comes first.
func startCountdown(r *route.Route, deadline, now time.Duration, cancel context.CancelCauseFunc) *countdown {
	var c *countdown
	switch {
	case r.TryTimeout > 0 && (deadline == 0 || now+r.TryTimeout < deadline):
		c = &countdown{timeout: Timeout{route.NameTryTimeout, r.TryTimeout}, due: now + r.TryTimeout}
	case deadline != 0:
		c = &countdown{timeout: Timeout{route.NameTimeout, r.Timeout}, due: deadline}
	default:
		return nil
	}
	c.timer = time.AfterFunc(c.due-now, func() { cancel(&c.timeout) })
	return c
}

func (c *countdown) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer.Stop() {
		c.pausedAt = health.Now()
	}
}

func (c *countdown) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pausedAt != 0 && !c.stopped {
		c.timer.Reset(c.due + c.uploaded - c.pausedAt)
		c.uploaded, c.pausedAt = c.uploaded+health.Now()-c.pausedAt, 0
	}
}

// stop returns the Timeout if the time had run out.
func (c *countdown) stop() error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	if c.pausedAt != 0 {
		c.uploaded += health.Now() - c.pausedAt
	} else if !c.timer.Stop() {
		return &c.timeout
	}
	return nil
}

// uploadTime returns how long a stopped countdown has stood still.
func (c *countdown) uploadTime() time.Duration {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.uploaded
}
