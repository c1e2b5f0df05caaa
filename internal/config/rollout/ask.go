package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

const (
	// answerTimeout is how long Ask waits for the next verdict, and again for each MiB of the change.
	answerTimeout = time.Second
	// joinTimeout is how long Ask waits for its own pub/sub connection.
	joinTimeout = 10 * time.Second
)

// Ask returns what each binding would make of a change, and an ErrRejected if one refuses it.
//
// A binding that is silent may be dead. But it may also be alive and not yet subscribed
// again, as every one is just after Redis has restarted. So Ask repeats the question
// for as long as a silent binding may need to return.
func (d Driver) Ask(ctx context.Context, change *model.Change) ([]Ballot, error) {
	fleet, err := d.Store.ReadFleet(ctx, d.Config)
	if err != nil {
		return nil, err
	}
	q := &store.Question{ID: store.NewToken(), Revision: fleet.Revision}
	verdicts, arrived := NewVerdicts(fleet, encryption.RecipientsIn(*change) != nil), task.NewSignal()
	stop := d.Hub.Listen(d.Store.VerdictChannel(q.ID), func(message string) {
		if verdict, ok := store.DecodeVerdict(message); ok && verdicts.Add(verdict) {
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
	began, lastAnswer := time.Now(), time.Now()
	for pause := patience / 4; !verdicts.Complete(listeners); {
		answered, err := d.awaitSignal(ctx, arrived, pause)
		switch {
		case answered:
			lastAnswer = time.Now()
		case err != nil:
		case time.Since(lastAnswer) >= patience && time.Since(began) >= verdicts.ReturnTime():
			_ = d.Store.ForgetStatuses(ctx, d.Config, verdicts.Gone()) // only spares the next check the time
			return verdicts.Result()
		default:
			listeners, err = d.Store.Ask(ctx, d.Config, q, change)
			pause = patience / 2
		}
		if err != nil {
			return nil, err
		}
	}
	return verdicts.Result()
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
		if err == nil || errors.Is(err, store.ErrChannelDenied) || store.Full(err) || time.Since(began) > joinTimeout {
			return err
		}
		if err := d.pause(ctx, polls); err != nil {
			return err
		}
	}
}
