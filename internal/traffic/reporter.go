// Package traffic has callers count their calls to a service on request. An [Asker]
// publishes a question with the length of a window. Each caller's [Reporter] counts
// for that long, and publishes one answer. Nothing is counted or sent while nobody
// asks, and nothing is stored.
package traffic

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

const (
	// LongestWindow is the most that a question may ask for.
	LongestWindow = time.Hour

	// mostWindows bounds the questions that a caller serves at once, since each adds to the cost of a call.
	mostWindows = 64
)

// A Reporter answers the questions about the services that a client calls. Set its exported fields before use.
type Reporter struct {
	Link      *link.Link
	Hub       *feed.Hub
	Store     *store.Store
	ProcessID string

	// Observe has count called with each call to service that ends, as a Tally of one, until stop.
	Observe func(service string, count func(instance string, call store.Tally)) (stop func())

	answering task.Group

	mu        sync.Mutex
	listening map[string]func() // by service, what stops that
	windows   map[string]*window
	closed    bool
}

// A window is the counting for one question.
type window struct {
	ends time.Time
	end  chan bool // ends it early, with or without an answer; written once, under Reporter.mu

	mu     sync.Mutex
	report store.TrafficReport
}

// SetCalled starts or stops listening for questions about service. It does not block.
func (r *Reporter) SetCalled(service string, called bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stop := r.listening[service]; stop != nil {
		stop()
		delete(r.listening, service)
	}
	if !called || r.closed {
		return
	}
	if r.listening == nil {
		r.listening, r.windows = map[string]func(){}, map[string]*window{}
	}
	r.listening[service] = r.Hub.Listen(r.Store.TrafficChannel(service), func(message string) {
		if q, ok := store.DecodeTrafficQuestion(message); ok && q.Window >= 0 && q.Window <= LongestWindow {
			r.hear(service, q)
		}
	})
}

func (r *Reporter) hear(service string, q store.TrafficQuestion) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if q.Window == 0 {
		r.endEarly(q.ID, false)
		return
	}
	if r.closed || r.windows[q.ID] != nil { // go-redis publishes again if a reply is lost
		return
	}
	w := &window{
		ends: time.Now().Add(q.Window), end: make(chan bool, 1),
		report: store.TrafficReport{Process: r.ProcessID, Instances: map[string]store.Tally{}},
	}
	if r.windows[q.ID] = w; len(r.windows) > mostWindows {
		// Drop the one that ends last. It may be of an asker that was killed, and must not keep out a rollout's short one.
		byEnd := func(a, b string) int { return r.windows[a].ends.Compare(r.windows[b].ends) }
		r.endEarly(slices.MaxFunc(slices.Collect(maps.Keys(r.windows)), byEnd), false)
	}
	if r.windows[q.ID] != nil {
		r.answering.Go(func() { r.count(service, q, w) })
	}
}

// endEarly needs mu held.
func (r *Reporter) endEarly(id string, answer bool) {
	if w := r.windows[id]; w != nil {
		delete(r.windows, id)
		w.end <- answer
	}
}

// count counts until the window ends, and answers. It logs no failure to do so: the asker reports who is silent.
func (r *Reporter) count(service string, q store.TrafficQuestion, w *window) {
	stop, answer := r.Observe(service, w.add), true
	select {
	case <-time.After(time.Until(w.ends)):
	case answer = <-w.end:
	}
	stop()
	w.mu.Lock()
	report := w.report
	w.report.Instances = nil // so that add ignores a call that ended just before stop
	w.mu.Unlock()
	if answer {
		_ = r.Store.ReportTraffic(store.WithCallTimeout(r.Link.Life, r.Link.CallTimeout()), q, report)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.windows[q.ID] == w {
		delete(r.windows, q.ID)
	}
}

func (w *window) add(instance string, call store.Tally) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.report.Instances == nil {
		return
	}
	w.report.Instances[instance] = w.report.Instances[instance].Plus(call)
	if call.Failures > 0 {
		w.report.LastError = call.LastError
	}
}

// Close answers the open questions with what has been counted so far, so that a
// caller which is replaced in a long window is not missing from it.
func (r *Reporter) Close(limit time.Duration) {
	r.mu.Lock()
	r.closed = true
	for id := range r.windows {
		r.endEarly(id, r.Link.Contact.Connected())
	}
	r.mu.Unlock()
	r.answering.Wait(limit)
}
