package store

import (
	"errors"
	"strings"

	"github.com/rollcall/rollcall/internal/wire"
)

// Kind is the part of a key that says what it holds.
type Kind string

// The kinds of feed.
const (
	KindService Kind = "service"
	KindConfig  Kind = "config"
	KindCache   Kind = "cache"
)

// A Feed is state in Redis with a version and a channel.
type Feed struct {
	Kind Kind
	Name string
}

// Channel returns the channel of a feed's events.
func (s *Store) Channel(f Feed) string { return s.channelPrefix + string(f.Kind) + ":" + f.Name }

// A Version names one state of a feed.
type Version = wire.Version

// An Event is one write to a feed.
type Event struct {
	Before, After Version
	Change        []string // its meaning depends on the feed's kind
}

var errForeign = errors.New("the message is not a rollcall event")

// DecodeEvent reads a message from a feed's channel.
func DecodeEvent(message string) (Event, error) {
	items, ok := wire.Unpack(message)
	if !ok || len(items) < 2 {
		return Event{}, errForeign
	}
	// A follower keeps the version, which must not keep the whole message alive.
	after, err := wire.ParseVersion(strings.Clone(items[1]))
	if err != nil {
		return Event{}, err
	}
	before, err := wire.ParseVersion(items[0])
	if err != nil || after == (Version{}) || before == (Version{}) && items[0] != "" {
		return Event{}, errForeign
	}
	return Event{Before: before, After: after, Change: items[2:]}, nil
}

// A Receipt says where a write left a feed.
type Receipt struct {
	Version Version
	Event   string // as published; empty if the write changed nothing or was a repeat
}

// perScript is how many things one script takes, so that it blocks Redis for a few milliseconds at most.
const perScript = 250
