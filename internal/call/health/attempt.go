package health

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/errs"
)

// The errors that name an outcome. The root package exports and describes them.
var (
	ErrInternal  = errors.New("rollcall: the instance had an internal error")
	ErrAbandoned = errors.New("rollcall: the caller gave up waiting")
	ErrNotSent   = errors.New("rollcall: the call was not sent")
)

// IsUnreachable reports whether err says that no connection could be made.
func IsUnreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || errors.Is(err, errs.ErrUnreachable)
}

// An Attempt is a call in flight on one endpoint.
type Attempt[E any] struct {
	ctx      context.Context
	monitor  *Monitor[E]
	endpoint E
	member   *Member
	began    time.Duration

	answered time.Duration // when, or 0
	judged   bool          // it was a trial, and its answer has been judged
}

// Begin counts a call as in flight on m. End must follow. If a diversion begins or ends,
// Begin calls mon.Rebuild, so the caller must not hold a lock that Rebuild takes.
func (a *Attempt[E]) Begin(ctx context.Context, mon *Monitor[E], endpoint E, m *Member, now time.Duration) {
	a.ctx, a.monitor, a.endpoint, a.member, a.began = ctx, mon, endpoint, m, now
	if mon.detector.LookIsDue(m.Begin(), now) && mon.detector.Look(now) {
		mon.Rebuild()
	}
}

// Answered stops the call's clock and judges a trial, as at the headers of a
// response: a long download is no slow server.
func (a *Attempt[E]) Answered(err error) {
	a.answered = Now()
	a.member.noteAnswer()
	if a.judged = a.member.OnTrial(); a.judged && a.monitor.detector.Answered(a.member, a.call(err, a.answered)) {
		a.monitor.Rebuild()
	}
}

// End records how the call went, and tells the hooks.
func (a *Attempt[E]) End(err error) {
	call := a.call(err, Now())
	if a.judged {
		call.Began = 0 // before any trial, so that it is not judged a second time
	}
	counted, review := a.monitor.detector.End(a.member, call)
	if review {
		a.monitor.Rebuild()
	}
	failed := counted.bad() || call.Outcome == Erred // also where that is no fault of the instance
	if failed {
		a.monitor.keepTicking()
	}
	if counted != NotSent && a.monitor.hooked() {
		ended := Ended[E]{Service: a.monitor.Service, Endpoint: a.endpoint, Took: call.Took, Err: shown(counted, err)}
		if failed {
			ended.Failure = cmp.Or(ended.Err, err)
		}
		a.monitor.All.tell(a.ctx, a.monitor.Log, ended)
	}
}

func (a *Attempt[E]) call(err error, now time.Duration) Call {
	call := Call{Outcome: a.outcome(err), Err: err, Began: a.began, Took: now - a.began, Ended: now}
	if call.Outcome == Erred {
		call.Key = a.monitor.Key(a.ctx)
	}
	if a.answered != 0 {
		call.Took = a.answered - a.began
	}
	return call
}

func (a *Attempt[E]) outcome(err error) Outcome {
	switch {
	case err == nil:
		return Good
	case errors.Is(err, ErrNotSent), a.hadNoTime():
		return NotSent
	case errors.Is(err, ErrAbandoned):
		return Abandoned
	case errors.Is(err, context.Canceled):
		return Ignored
	case errors.Is(err, ErrInternal):
		return Erred
	case IsUnreachable(err):
		return Unreachable
	}
	return Failed
}

// leastTime is less than a caller can expect an answer in.
const leastTime = time.Millisecond

// hadNoTime reports whether the call's deadline had all but passed when it began.
func (a *Attempt[E]) hadNoTime() bool {
	deadline, limited := a.ctx.Deadline()
	return limited && a.answered == 0 && time.Until(deadline)+(Now()-a.began) < leastTime
}

var errCanceledLate = errs.Mark(context.Canceled, ErrAbandoned)

// shown returns the error that hooks see. It is what counted against the instance. If nothing
// did, it is nil for a call that was answered, and a cancellation for one that was not.
func shown(counted Outcome, err error) error {
	switch {
	case counted == Abandoned:
		return errCanceledLate
	case counted == Unreachable:
		return errs.Mark(errs.ErrUnreachable, err)
	case counted != Ignored:
		return err
	case errors.Is(err, ErrInternal):
		return nil
	}
	return context.Canceled
}

// Tickets hold Attempts whose End may be asked for twice. The zero value is ready.
type Tickets[E any] struct{ free sync.Pool }

// A Ticket is reused, which saves an allocation for each call. The first Redeem
// changes its number, so a second one cannot end the call that has it by then.
type Ticket[E any] struct {
	Attempt[E]
	number atomic.Uint64
	home   *sync.Pool
}

// Issue returns a Ticket to Begin, and the number to Redeem it with.
func (ts *Tickets[E]) Issue() (*Ticket[E], uint64) {
	t, _ := ts.free.Get().(*Ticket[E])
	if t == nil {
		t = &Ticket[E]{home: &ts.free}
	}
	return t, t.number.Load()
}

// Redeem ends the Attempt, unless that number has been redeemed before.
func (t *Ticket[E]) Redeem(number uint64, err error) {
	if !t.number.CompareAndSwap(number, number+1) {
		return
	}
	if usual := err == nil && !t.monitor.hooked(); !usual || !t.member.EndGood(Now()-t.began) {
		t.End(err)
	}
	t.Attempt = Attempt[E]{}
	t.home.Put(t)
}
