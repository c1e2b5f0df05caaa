package feed

import (
	"sync"
	"sync/atomic"
)

// mail is an event, a request, or both.
type mail struct {
	event   string
	own     bool // it came in a reply, which can overtake earlier events
	request *request
}

// Past these, a feed that lags drops its events and reads a snapshot.
const (
	InboxEvents = 16384
	inboxBytes  = 32 << 20
)

// An inbox never blocks its senders, so the pub/sub reader waits for no view.
type inbox struct {
	overflowed atomic.Bool // events were dropped since the last empty

	mu    sync.Mutex
	mail  []mail
	bytes int
}

func (in *inbox) add(m mail) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.mail) >= InboxEvents || in.bytes > inboxBytes {
		in.overflowed.Store(true)
		m.event = ""
	}
	if m.event != "" || m.request != nil {
		in.mail, in.bytes = append(in.mail, m), in.bytes+len(m.event)
	}
}

func (in *inbox) empty() (all []mail, overflowed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	all, in.mail, in.bytes = in.mail, nil, 0
	return all, in.overflowed.Swap(false)
}
