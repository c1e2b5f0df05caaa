// Package retry decides whether a call gets another attempt, and when a hedge is
// due. It sends nothing and reads no clock.
package retry

import "sync/atomic"

// An attempt is one try of an instance, and a send is one time that the request may have
// reached a server. An attempt that cannot connect makes no send, and one that net/http
// replays makes two. Sends are few, since the request itself may be what brings servers down.
const (
	maxAttempts = 10
	maxSends    = 3
)

// A Result is how an attempt went, as far as that bears on the next.
type Result uint8

// The results.
const (
	Good        Result = iota // any answer below 500
	Erred                     // an error of the instance's own, which another would repeat
	Unavailable               // an answer of 502, 503 or 504
	NotRun                    // it is certain that no handler got the request
	Broken                    // it was sent, and no answer came
	TimedOut                  // it was sent, and the try-timeout passed
	Final                     // the call is over: its time is up, or the fault is the caller's
)

// Next is what follows an attempt.
type Next uint8

// What may follow.
const (
	Stop     Next = iota
	Failover      // another attempt, since this one added no load or its instance is gone
	Retry         // another attempt if the Budget allows, since it adds load to a service that may have too much
)

// A Plan counts the attempts of one call. TakeSend is safe for concurrent use, and
// the rest belongs to the call's goroutine.
type Plan struct {
	Repeatable bool // the request may run twice
	Retries    int  // how many more attempts may follow an Unavailable

	attempts int
	sends    atomic.Int32 // made, or reserved for an attempt that is running
}

// Begin counts an attempt, and reserves its first send. It reports whether the limits allow both.
func (p *Plan) Begin() bool {
	p.attempts++
	return p.attempts <= maxAttempts && p.TakeSend()
}

// TakeSend counts a send, and reports whether the limit allows it.
func (p *Plan) TakeSend() bool {
	for {
		sends := p.sends.Load()
		if sends == maxSends {
			return false
		}
		if p.sends.CompareAndSwap(sends, sends+1) {
			return true
		}
	}
}

// HasRoom reports whether the limits allow another attempt.
func (p *Plan) HasRoom() bool { return p.attempts < maxAttempts && p.sends.Load() < maxSends }

// After takes in the result of an attempt, and returns what follows it.
func (p *Plan) After(result Result) Next {
	if result == NotRun {
		p.sends.Add(-1)
	}
	switch {
	case !p.HasRoom():
		return Stop
	case result == NotRun:
		return Failover
	case !p.Repeatable:
		return Stop
	case result == Broken:
		return Failover
	case result == TimedOut:
		return Retry
	case result == Unavailable && p.Retries > 0:
		p.Retries--
		return Retry
	}
	return Stop
}
