package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/store"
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
func (d Driver) Ask(ctx context.Context, change *model.Change) ([]Verdict, error) {
	fleet, err := d.Store.ReadFleet(ctx, d.Config)
	if err != nil {
		return nil, err
	}
	q := &store.Question{ID: store.NewToken(), Revision: fleet.Revision}
	verdicts := newVerdicts(fleet, encryption.RecipientsIn(*change) != nil)
	defer d.Hub.Listen(d.Store.VerdictChannel(q.ID), verdicts.hear)()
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
	for pause := patience / 4; !verdicts.complete(listeners); {
		answered, err := d.Link.Await(ctx, verdicts.arrived, pause)
		if err != nil {
			return nil, err
		} else if answered {
			lastAnswer = time.Now()
			continue
		}
		if silent, returnTime := verdicts.silent(); time.Since(lastAnswer) >= patience && time.Since(began) >= returnTime {
			_ = d.Store.ForgetStatuses(ctx, d.Config, silent) // those that have lapsed, so that the next check need not wait for them
			break
		}
		if listeners, err = d.Store.Ask(ctx, d.Config, q, change); err != nil {
			return nil, err
		}
		pause = patience / 2
	}
	return verdicts.result()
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
