package testbed

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

// A Load repeats a call on a few goroutines until Stop or the end of the test.
type Load struct {
	t       testing.TB
	calls   atomic.Int64
	stopped atomic.Bool
	workers sync.WaitGroup

	mu       sync.Mutex
	failures []error
}

// StartLoad returns when some calls have been made.
func StartLoad(t testing.TB, workers int, call func() error) *Load {
	l := &Load{t: t}
	for range workers {
		l.workers.Go(func() {
			for ; !l.stopped.Load(); time.Sleep(time.Millisecond) {
				if err := call(); err != nil {
					l.mu.Lock()
					l.failures = append(l.failures, err)
					l.mu.Unlock()
				}
				l.calls.Add(1)
			}
		})
	}
	t.Cleanup(func() { l.Stop() })
	l.Run(50)
	return l
}

// Run waits for that many more calls.
func (l *Load) Run(calls int64) {
	target := l.calls.Load() + calls
	redistest.Until(l.t, "calls have been made", func() bool { return l.calls.Load() >= target })
}

// Stop returns the calls' errors.
func (l *Load) Stop() []error {
	l.stopped.Store(true)
	l.workers.Wait()
	return l.failures
}
