package rollcall

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/config/rollout"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// callerStatuses is Status for RoutesConfig, which callers follow without a binding.
func (c *Client) callerStatuses(ctx context.Context) (statuses []BindingStatus, err error) {
	processes, err := c.store.Processes(ctx)
	for _, p := range processes {
		if r := p.Routes; r != nil {
			statuses = append(statuses, BindingStatus{
				ID: p.ID, Host: p.Labels["host"], Process: p.ID, Revision: r.Revision, Rejected: r.Rejected, Error: r.Error,
			})
		}
	}
	slices.SortFunc(statuses, func(a, b BindingStatus) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID)) })
	return statuses, err
}

// awaitCallers is Wait for RoutesConfig. A route runs no code in a caller, so one that
// stops meanwhile is no refusal. It waits out an outage that begins after its first read.
func (c *Client) awaitCallers(ctx context.Context, revision int64) error {
	var waitingFor string
	for polls := 1; ; polls++ {
		config, err := c.store.ReadFleet(ctx, RoutesConfig)
		var processes []store.Process
		if err == nil {
			processes, err = c.store.Processes(ctx)
		}
		switch behind, refusals := callersBehind(processes, config, revision); {
		case err != nil && polls == 1:
			return err
		case err != nil && ctx.Err() == nil:
			waitingFor = fmt.Sprintf("Redis (%v)", err)
		case err != nil:
		case polls == 1 && (revision < 0 || revision > config.Revision):
			return errs.New(ErrInvalid, "there is no revision %d; the newest is %d", revision, config.Revision)
		case len(refusals) > 0:
			return rollout.Rejection(fmt.Sprint("revision ", revision), refusals)
		case len(behind) > 10:
			waitingFor = fmt.Sprintf("%s and %d more", strings.Join(behind[:10], ", "), len(behind)-10)
		case len(behind) > 0:
			waitingFor = strings.Join(behind, ", ")
		case revision > config.Revision:
			waitingFor = "the callers, which have yet to write back what Redis has lost"
		default:
			return nil
		}
		if err := cmp.Or(task.Sleep(ctx, task.Backoff(polls, 200*time.Millisecond)), c.checkOpen()); err != nil {
			return fmt.Errorf("revision %d: no answer yet from %s: %w", revision, waitingFor, err)
		}
	}
}

// callersBehind names the processes that follow routes and lack revision, and those that refuse it.
func callersBehind(processes []store.Process, config store.Fleet, revision int64) (behind, refusals []string) {
	for _, p := range processes {
		switch r := p.Routes; {
		case r == nil, r.Unread, revision == 0:
		case r.Revision < revision, !config.Recognizes(store.Status{Epoch: r.Epoch, Tag: r.Tag, Revision: r.Revision}):
			behind = append(behind, fmt.Sprintf("%q (%s)", p.Labels["host"], p.ID))
		case r.Rejected == revision:
			refusals = append(refusals, rollout.Line(p.Labels["host"], p.ID, r.Error))
		}
	}
	return behind, refusals
}
