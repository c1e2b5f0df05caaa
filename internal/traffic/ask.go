package traffic

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// answerTimeout is how long Ask waits for the next answer once the window has ended.
const answerTimeout = time.Second

// An Asker asks callers for their counts.
type Asker struct {
	Link  *link.Link
	Hub   *feed.Hub
	Store *store.Store
}

// Sums are the answers to one question.
type Sums struct {
	Instances, Callers map[string]store.Tally
	Silent             int // listed callers that gave no answer
}

// Ask has the callers of service count for the length of window, and adds up their answers.
func (a Asker) Ask(ctx context.Context, service string, window time.Duration) (Sums, error) {
	processes, err := a.Store.Processes(ctx)
	if err != nil {
		return Sums{}, err
	}
	q, answers := store.TrafficQuestion{ID: store.NewToken(), Window: window}, newAnswers(processes, service)
	defer a.Hub.Listen(a.Store.TalliesChannel(q.ID), answers.hear)()
	if err := a.Hub.Barrier(ctx); err != nil {
		return Sums{}, fmt.Errorf("cannot listen for the callers' answers: %w", err)
	}
	listeners, err := a.Store.AskTraffic(ctx, service, q)
	if err == nil {
		_, err = a.Link.Await(ctx, nil, window)
	}
	if err != nil {
		// Spare the callers the rest of the window. The timeout is short, since our caller has given up.
		_, _ = a.Store.AskTraffic(store.WithCallTimeout(a.Link.Life, 250*time.Millisecond), service, store.TrafficQuestion{ID: q.ID})
		return Sums{}, err
	}
	for !answers.complete(listeners) {
		arrived, err := a.Link.Await(ctx, answers.arrived, answerTimeout)
		if err != nil {
			return Sums{}, err
		}
		if !arrived {
			// Without this ping, a lost connection would pass for callers that are silent.
			if err := a.Hub.Barrier(ctx); err != nil {
				return Sums{}, fmt.Errorf("cannot hear the callers' answers: %w", err)
			}
			break
		}
	}
	return answers.close(), nil
}

// answers add up the reports as they arrive.
type answers struct {
	arrived task.Signal

	mu      sync.Mutex
	sums    Sums            // Silent counts only the callers that cannot answer
	awaited map[string]bool // the listed callers that can, and have not yet
	closed  bool
}

func newAnswers(processes []store.Process, service string) *answers {
	a := &answers{
		arrived: task.NewSignal(), awaited: map[string]bool{},
		sums: Sums{Instances: map[string]store.Tally{}, Callers: map[string]store.Tally{}},
	}
	for _, p := range processes {
		switch {
		case !slices.Contains(p.Calls, service):
		case p.Failing == nil: // a record without this field is of the second release, which cannot answer
			a.sums.Silent++
		default:
			a.awaited[p.ID] = true
		}
	}
	return a
}

func (a *answers) hear(message string) {
	report, ok := store.DecodeTrafficReport(message)
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, repeated := a.sums.Callers[report.Process]; !ok || repeated || a.closed {
		return
	}
	var all store.Tally
	for id, calls := range report.Instances {
		a.sums.Instances[id], all = a.sums.Instances[id].Plus(calls), all.Plus(calls)
	}
	all.LastError = report.LastError
	a.sums.Callers[report.Process] = all
	delete(a.awaited, report.Process)
	a.arrived.Raise()
}

// complete reports whether all listed callers have answered, and at least as many as heard
// the question. The second condition is for callers that are too new to be listed.
func (a *answers) complete(listeners int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.awaited) == 0 && len(a.sums.Callers) >= listeners
}

func (a *answers) close() Sums {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	a.sums.Silent += len(a.awaited)
	return a.sums
}
