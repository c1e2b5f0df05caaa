package link

import (
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// Contact knows when Redis last answered and when the last outage ended.
type Contact struct {
	mu            sync.Mutex
	last          time.Time
	failure       error         // since the last answer
	writesRefused bool          // at the last resync
	regained      time.Time     // zero if there has been no outage
	silence       time.Duration // a longer gap between answers is an outage; 0 until resyncs start
	deadline      time.Time     // when that gap is reached
}

// Expect makes a gap between answers count as an outage even if no call fails,
// as when Redis or this process is paused.
func (c *Contact) Expect(silence time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silence, c.deadline = silence, time.Now().Add(silence)
}

func (c *Contact) lostAt(now time.Time) bool {
	return c.failure != nil || c.silence > 0 && now.After(c.deadline)
}

// Replied notes a call that succeeded.
func (c *Contact) Replied() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.lostAt(now) {
		c.regained = now
	}
	c.last, c.failure, c.deadline = now, nil, now.Add(c.silence)
}

// Failed notes a call that found Redis unusable.
func (c *Contact) Failed(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = cause
}

// Resynced notes whether Redis answers reads but refuses heartbeats, as
// with a full disk or too few replicas. Leases lapse then too, so it counts as an outage.
func (c *Contact) Resynced(writesRefused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if writesRefused || c.writesRefused {
		c.regained = time.Now()
	}
	c.writesRefused = writesRefused
}

// Last returns the time of Redis's last answer; zero if there has been none.
func (c *Contact) Last() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

// Connected reports whether Redis has answered, and no call has found it unusable since.
func (c *Contact) Connected() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.last.IsZero() && c.failure == nil
}

// Down returns why Redis is known to be unavailable, or nil. A wrong password is
// no such reason.
func (c *Contact) Down() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !store.Unavailable(c.failure) {
		return nil
	}
	return c.failure
}

// Regained returns when the last outage ended, and whether one is going on.
func (c *Contact) Regained() (at time.Time, lost bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.regained, c.lostAt(time.Now())
}
