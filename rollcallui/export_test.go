package rollcallui

import (
	"maps"
	"net/http"
	"slices"

	"github.com/rollcall/rollcall"
)

// NewWithSlots is New with room for only so many streams, and so many waits.
func NewWithSlots(rc *rollcall.Client, room int) http.Handler {
	c := New(rc, Options{}).(*console)
	c.streams, c.waits = make(slots, room), make(slots, room)
	return c
}

// WriteRoutes returns the patterns of the routes that write.
func WriteRoutes() []string { return slices.Sorted(maps.Keys(new(console).writeRoutes())) }
