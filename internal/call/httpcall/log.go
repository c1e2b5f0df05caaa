package httpcall

import (
	"context"
	"log/slog"
	"time"
)

// An event is something that a route makes happen to a call. A line for each would flood
// the log, so it says only when events of a kind begin, and when they have stopped.
type event int

const (
	timeouts event = iota
	retries
	hedges
	refusals // by the budget
	eventKinds
)

type message struct {
	level        slog.Level // of began
	began, ended string
}

var messages = [eventKinds]message{
	timeouts: {slog.LevelWarn, "rollcall: calls run into the route's timeouts", "rollcall: calls no longer run into the route's timeouts"},
	retries:  {slog.LevelWarn, "rollcall: calls are being retried", "rollcall: calls are no longer being retried"},
	hedges:   {slog.LevelInfo, "rollcall: calls are being hedged", "rollcall: calls are no longer being hedged"},
	refusals: {slog.LevelWarn, "rollcall: the budget for retries and hedges is spent", "rollcall: the budget for retries and hedges has room again"},
}

func (m message) logBegan(log *slog.Logger) { log.Log(context.Background(), m.level, m.began) }

// streakGap is how long a streak outlasts its latest event.
const streakGap = time.Minute

// A streak counts the events of one kind that follow each other closely.
type streak struct {
	count  int
	latest time.Duration
}

// add reports whether the event begins a streak.
func (s *streak) add(now time.Duration) bool {
	s.count, s.latest = s.count+1, now
	return s.count == 1
}

// end returns the number of events, once, when the streak is over. Otherwise it returns 0.
func (s *streak) end(now time.Duration) (count int) {
	if now-s.latest > streakGap {
		count, s.count = s.count, 0
	}
	return count
}
