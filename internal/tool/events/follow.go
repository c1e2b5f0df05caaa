package events

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Follower passes on events as they are recorded.
type Follower struct {
	Client *rollcall.Client
	Since  time.Time // also the events from then on that are recorded already; zero for none

	Event func(Event) error // its error ends Run
	Note  func(text string) // that Redis is away, or back

	store *store.Store
	seen  store.RecordedChange // the newest that has been read
}

const (
	pollEvery   = 250 * time.Millisecond
	pollTimeout = 10 * time.Second
)

// Run returns nil when ctx ends. It goes on through an outage, but ends if Redis
// refuses to give the record.
func (f *Follower) Run(ctx context.Context) error {
	f.store = inside.Of(f.Client).Store
	read, away := f.begin, false
	for {
		bounded, cancel := context.WithTimeout(ctx, pollTimeout)
		events, err := read(bounded)
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			if away {
				f.Note("Redis is back")
			}
			read, away = f.next, false
		case !store.Unavailable(err):
			return explain(err)
		case !away:
			f.Note(fmt.Sprint("cannot reach Redis; trying again: ", err))
			away = true
		}
		for _, e := range events {
			if err := f.Event(e); err != nil {
				return err
			}
		}
		_ = task.Sleep(ctx, pollEvery) // the next read notices ctx's end
	}
}

func (f *Follower) begin(ctx context.Context) ([]Event, error) {
	if f.Since.IsZero() {
		_, err := f.startOver(ctx, 1)
		return nil, err
	}
	changes, err := f.startOver(ctx, store.ChangesKept)
	return since(f.Since, changes), err
}

// startOver returns that many of the newest changes, and goes on from the last.
func (f *Follower) startOver(ctx context.Context, count int) ([]store.RecordedChange, error) {
	changes, err := newest(ctx, f.store, count)
	if err != nil {
		return nil, err
	}
	if f.seen = (store.RecordedChange{}); len(changes) > 0 {
		f.seen = changes[len(changes)-1]
	}
	return changes, nil
}

// next returns the events since the last call. It reads the newest one that it has seen
// again: if that is gone, and too few changes have followed to overwrite it, Redis has lost it.
func (f *Follower) next(ctx context.Context) (events []Event, err error) {
	last, err := f.store.LastChange(ctx)
	if err != nil {
		return nil, err
	}
	changes, err := f.store.Changes(ctx, f.seen.Number, last)
	if err != nil {
		return nil, err
	}
	intact := len(changes) > 0 && changes[0].Number == f.seen.Number && changes[0].Time.Equal(f.seen.Time)
	overwritten := last-f.seen.Number >= store.ChangesKept
	if f.seen.Number > 0 && !intact && !overwritten {
		return f.afterLoss(ctx)
	}
	for _, c := range changes {
		if gap := c.Number - f.seen.Number - 1; gap > 0 {
			events = append(events, missed(fmt.Sprintf("missed %d changes, which the record no longer holds", gap)))
		}
		if c.Number > f.seen.Number {
			events, f.seen = append(events, newEvent(c)), c
		}
	}
	return events, nil
}

// afterLoss tells new changes from old ones by their time, since numbers are used again.
func (f *Follower) afterLoss(ctx context.Context) ([]Event, error) {
	from := f.seen.Time.Add(time.Microsecond)
	changes, err := f.startOver(ctx, store.ChangesKept)
	if err != nil {
		return nil, err
	}
	return append([]Event{missed("may have missed changes: Redis has lost part of the record")}, since(from, changes)...), nil
}

func missed(text string) Event { return Event{Time: time.Now().UTC(), Kind: Missed, Text: text} }
