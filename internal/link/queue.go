package link

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/task"
)

// A queue runs a client's background work one item after another. After an outage
// every feed of every process wants a snapshot at once, and go-redis would open and
// keep a connection for each.
type queue struct {
	lines  [16]chan struct{} // each holds a value while an item runs
	length atomic.Int32
}

// perLine is how much work may wait before more goes in parallel, so that a client
// that follows thousands of names does not read them one by one.
const perLine = 100

// Enqueue waits for the work that is ahead. The caller calls done when its own is over.
//
// Some work takes long, such as the download of a large config. So after half a TTL, or five
// seconds if that is less, the next item begins anyway. It does not if Redis has answered
// nothing meanwhile, since more calls would then only open more connections.
func (l *Link) Enqueue() (done func()) {
	q := &l.queue
	// The first hundred wait in the first line, the next hundred in the second, and so on.
	line := q.lines[int(q.length.Add(1)-1)/perLine%len(q.lines)]
	select {
	case line <- struct{}{}:
	case <-l.Life.Done():
		return func() {}
	}
	working, finish := context.WithCancel(l.Life)
	began := time.Now()
	l.Tasks.Go(func() {
		for task.Sleep(working, min(l.TTL/2, 5*time.Second)) == nil {
			if l.Contact.Last().After(began) {
				break
			}
		}
		q.length.Add(-1)
		<-line
	})
	return finish
}
