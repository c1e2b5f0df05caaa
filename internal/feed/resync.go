package feed

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
)

// StartResyncs has every feed compared with Redis once a RefreshInterval, on the
// command connection, so that nothing depends on pub/sub alone. The same call
// shows whether Redis is there. Later calls do nothing.
func (h *Hub) StartResyncs() {
	h.startResyncs.Do(func() {
		h.link.Contact.Expect(h.link.RefreshInterval + h.link.TTL/3)
		h.link.Tasks.Go(h.runResyncs)
	})
}

func (h *Hub) runResyncs() {
	l := h.link
	trouble := link.Trouble{Failed: "cannot reach Redis; serving what is known", Recovered: "Redis is reachable again"}
	// A feed that a resync finds behind first waits a tenth of the interval for the event. Resyncs
	// come that much early, so that it still has its snapshot within a RefreshInterval of the write.
	tenth := l.RefreshInterval / 10
	// The first wait varies more, to spread out processes that started together.
	for wait := 4*tenth + rand.N(5*tenth); ; wait = 9*tenth - rand.N(tenth/2) {
		if _, err := l.Await(l.Life, h.resyncNow, wait); err != nil {
			return
		}
		err := l.Call(h.resyncWithRoutines)
		if err != nil {
			l.Contact.Failed(err)
		} else if trouble.Failures > 0 {
			for _, routine := range h.Batched {
				routine.Within(0)
			}
		}
		trouble.Note(l, err)
	}
}

func (h *Hub) resyncWithRoutines(ctx context.Context) error {
	batch := store.Batch{TTL: h.link.TTL}
	finishers := make([]func(store.BatchResult), len(h.Batched))
	for i, routine := range h.Batched {
		finishers[i] = routine.Join(&batch)
	}
	result, _, err := h.resync(ctx, batch, false)
	if err != nil {
		return err
	}
	for _, finish := range finishers {
		finish(result)
	}
	if result.WritesRefused && !h.writesRefused {
		// After a failover, the refusal has made go-redis leave the demoted master. Try the new one soon.
		time.AfterFunc(h.link.RefreshInterval/10, h.resyncNow.Raise)
	}
	h.writesRefused = result.WritesRefused
	h.subscriber.resynced.Raise()
	h.Resynced(result)
	return nil
}

// resync tells each feed that differs from Redis to catch up or, with reload, each
// feed to read a snapshot. It returns those requests.
func (h *Hub) resync(ctx context.Context, batch store.Batch, reload bool) (store.BatchResult, []*request, error) {
	feeds := slices.DeleteFunc(h.all(), func(f *Feed) bool { return !f.isReady() })
	since := make([]store.Version, len(feeds))
	batch.Feeds = make([]store.Feed, len(feeds))
	for i, f := range feeds {
		batch.Feeds[i], since[i] = f.name, f.Version()
	}
	result, err := h.source.Exchange(ctx, batch)
	if err != nil {
		return result, nil, err
	}
	h.link.Contact.Resynced(result.WritesRefused)
	var requests []*request
	for i, f := range feeds {
		r := &request{since: since[i], target: result.Versions[i], reload: reload && !f.view.LoadsDoHarm(), awaited: reload}
		if r.reload || r.target != r.since || f.behind.Load() {
			requests = append(requests, f.ask(r, ""))
		}
	}
	return result, requests, nil
}

// Refresh has every feed read a snapshot, and returns when readers see them.
func (h *Hub) Refresh(ctx context.Context) error {
	_, requests, err := h.resync(ctx, store.Batch{}, true)
	for _, r := range requests {
		err = cmp.Or(err, r.wait(ctx))
	}
	return err
}
