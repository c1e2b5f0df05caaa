package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

const (
	// answerTimeout is how long Ask waits for the next verdict, and again for each MiB of the change.
	answerTimeout = time.Second
	// repeatInterval spaces the repeats of a question that nobody has heard.
	repeatInterval = 200 * time.Millisecond
	// returnTimeout is a little more than the longest pause between a client's attempts to subscribe.
	returnTimeout = 6 * time.Second
	// joinTimeout is how long Ask waits for its own pub/sub connection.
	joinTimeout = 10 * time.Second
)

// Ask returns what each binding would make of a change, and an ErrRejected if one refuses it.
func (d Driver) Ask(ctx context.Context, change *model.Change) ([]Ballot, error) {
	fleet, err := d.Store.ReadFleet(ctx, d.Config)
	if err != nil {
		return nil, err
	}
	q := &store.Question{ID: store.NewToken(), Revision: fleet.Revision}
	tally, absent, arrived := NewTally(fleet), absenceIn(fleet), task.NewSignal()
	expectsAnswers := !tally.Complete(0) || len(absent.ids) > 0
	stop := d.Hub.Listen(d.Store.VerdictChannel(q.ID), func(message string) {
		if verdict, ok := store.DecodeVerdict(message); ok {
			tally.Add(verdict)
			arrived.Raise()
		}
	})
	defer stop()
	if err := d.join(ctx); err != nil {
		return nil, fmt.Errorf("cannot listen for the processes' answers: %w", err)
	}

	listeners, err := d.Store.Ask(ctx, d.Config, q, change)
	if err != nil {
		return nil, err
	}
	defer d.Store.Withdraw(ctx, q)
	patience := answerTimeout * time.Duration(1+change.Bytes()>>20)

	// Nobody listens either if Redis has only just come back, and a bad change must not pass then.
	unheard := listeners == 0 && expectsAnswers
	for deadline := time.Now().Add(max(patience, absent.patience)); unheard && time.Now().Before(deadline); {
		answered, err := d.awaitSignal(ctx, arrived, repeatInterval) // a Cluster counts only one node's listeners
		if err == nil && !answered {
			listeners, err = d.Store.Ask(ctx, d.Config, q, change)
		}
		if err != nil {
			return nil, err
		}
		unheard = listeners == 0 && !answered
	}
	if unheard {
		_ = d.Store.ForgetStatuses(ctx, d.Config, absent.ids) // only spares the next check the time
	}

	for more := !unheard; more && !tally.Complete(listeners); {
		if more, err = d.awaitSignal(ctx, arrived, patience); err != nil {
			return nil, err
		}
	}
	return tally.Result()
}

// An absence is the bindings that could answer, but whose statuses have lapsed.
type absence struct {
	ids      []string
	patience time.Duration // in which those that are alive return
}

func absenceIn(fleet store.Fleet) (a absence) {
	for _, s := range fleet.Statuses {
		if s.Process != "" && !s.Closed && !s.Running(fleet.Now) {
			a.ids = append(a.ids, s.ID)
			a.patience = max(a.patience, min(time.Duration(s.TTL)*time.Millisecond/2, returnTimeout))
		}
	}
	return a
}

// awaitSignal reports whether signal was raised in time.
func (d Driver) awaitSignal(ctx context.Context, signal task.Signal, timeout time.Duration) (bool, error) {
	select {
	case <-signal:
		return true, nil
	case <-time.After(timeout):
		return false, nil
	case <-d.Link.Life.Done():
		return false, errs.ErrClientClosed
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// join returns nil once the client listens on its channels. Without that, every
// binding would seem dead, and a bad change would pass.
func (d Driver) join(ctx context.Context) error {
	for polls, began := 1, time.Now(); ; polls++ {
		err := d.Hub.Barrier(ctx)
		if err == nil || errors.Is(err, store.ErrChannelDenied) || time.Since(began) > joinTimeout {
			return err
		}
		if err := d.pause(ctx, polls); err != nil {
			return err
		}
	}
}
