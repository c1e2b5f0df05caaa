// Package events reads a namespace's record of changes, for `rollcall events` and the console.
package events

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/store"
)

// A Kind says what an event is about.
type Kind string

// The kinds. Only a Follower gives Missed, in the place of changes that it could not read.
const (
	Config  Kind = "config"
	Canary  Kind = "canary"
	Route   Kind = "route"
	Release Kind = "release"
	Drain   Kind = "drain"
	Missed  Kind = "missed"
)

// An Event is one change. It holds no value, and no comment, which might quote one.
type Event struct {
	ID       int64        `json:"id,omitempty"` // counts from 1, and starts again if Redis loses the record
	Time     time.Time    `json:"time"`
	Kind     Kind         `json:"kind"`
	Action   store.Action `json:"action,omitempty"`
	Name     string       `json:"name,omitempty"` // of the config or, for a drain, the service
	Author   string       `json:"author,omitempty"`
	Revision int64        `json:"revision,omitempty"`
	Keys     []string     `json:"keys,omitempty"`
	MoreKeys int          `json:"moreKeys,omitempty"` // that the record had no room for
	Instance string       `json:"instance,omitempty"`
	Text     string       `json:"text"` // what happened, in a line, without the time and the author
}

func newEvent(c store.RecordedChange) Event {
	e := Event{
		ID: c.Number, Time: c.Time.UTC(), Kind: kindOf(c.Description), Action: c.Action, Name: c.Name, Author: c.Author,
		Revision: c.Revision, Keys: c.Keys, MoreKeys: c.KeyCount - len(c.Keys), Instance: c.Instance,
	}
	e.Text = e.describe()
	return e
}

func kindOf(d store.Description) Kind {
	switch {
	case d.Action == store.ActionDrain, d.Action == store.ActionUndrain:
		return Drain
	case slices.Contains([]store.Action{store.ActionStart, store.ActionRetarget, store.ActionPromote, store.ActionAbort}, d.Action):
		return Canary
	case d.Name != rollcall.RoutesConfig:
		return Config
	case d.Release:
		return Release
	}
	return Route
}

var verbs = map[store.Action]string{
	store.ActionWrite:     "changed",
	store.ActionUndo:      "undid a change of",
	store.ActionDelete:    "deleted",
	store.ActionWriteBack: "wrote back what Redis had lost of",
	store.ActionStart:     "started a canary of",
	store.ActionRetarget:  "retargeted the canary of",
	store.ActionPromote:   "promoted the canary of",
	store.ActionAbort:     "aborted the canary of",
	store.ActionDrain:     "drained",
	store.ActionUndrain:   "undrained",
}

func (e Event) describe() string {
	verb, known := verbs[e.Action]
	if !known { // a later release has recorded it
		verb = string(e.Action)
	}
	text := verb + " " + e.Name
	if e.Instance != "" {
		text += " instance " + e.Instance
	}
	if e.Revision > 0 {
		text += fmt.Sprintf(" (revision %d)", e.Revision)
	}
	const most = 10
	if shown := e.Keys[:min(len(e.Keys), most)]; len(shown) > 0 {
		text += ": " + strings.Join(shown, ", ")
		if more := len(e.Keys) + e.MoreKeys - len(shown); more > 0 {
			text += fmt.Sprintf(" and %d more", more)
		}
	}
	return text
}

// A Query selects the newest events. Its zero value selects all.
type Query struct {
	Since time.Time
	Limit int
}

// List returns events, oldest first. It is never nil without an error.
func List(ctx context.Context, client *rollcall.Client, q Query) ([]Event, error) {
	changes, err := newest(ctx, inside.Of(client).Store, q.Limit)
	return since(q.Since, changes), explain(err)
}

// newest returns that many changes or, for 0, all.
func newest(ctx context.Context, st *store.Store, count int) ([]store.RecordedChange, error) {
	last, err := st.LastChange(ctx)
	if err != nil {
		return nil, err
	}
	if count == 0 {
		count = store.ChangesKept
	}
	return st.Changes(ctx, last-int64(count)+1, last)
}

func since(from time.Time, changes []store.RecordedChange) []Event {
	events := []Event{}
	for _, c := range changes {
		if !c.Time.Before(from) {
			events = append(events, newEvent(c))
		}
	}
	return events
}

func explain(err error) error { return errs.Wrap(err, "read the record of changes") }
