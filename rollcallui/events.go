package rollcallui

import (
	"context"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/tool/events"
)

// readEvents returns the record of changes, newest first. It reads the last few events. If the
// oldest of those is in known, it takes the rest from there; otherwise it reads them all.
func (s *source) readEvents(ctx context.Context, _ string, known []events.Event) ([]events.Event, error) {
	const few = 10
	newest, err := events.List(ctx, s.op.Client, events.Query{Limit: few})
	if err != nil || len(newest) == 0 {
		return nil, err
	}
	// The time is compared too, since the IDs start again if Redis loses the record.
	overlap := slices.IndexFunc(known, func(e events.Event) bool { return e.ID == newest[0].ID && e.Time.Equal(newest[0].Time) })
	var older []events.Event
	if overlap >= 0 {
		older = known[overlap+1:]
	} else if newest, err = events.List(ctx, s.op.Client, events.Query{}); err != nil {
		return nil, err
	}
	slices.Reverse(newest)
	return first(store.ChangesKept, append(newest, older...)).Shown, nil
}

type eventsView struct {
	Recorded int
	Kinds    []events.Kind
	List     listing[events.Event]
}

const eventsPerPage = 100

func eventsPage(v *visit) (any, error) {
	all, err := look(v, &v.events, "")
	view := eventsView{Recorded: len(all), Kinds: []events.Kind{events.Config, events.Canary, events.Route, events.Release, events.Drain}}
	if kind := events.Kind(v.query.Get("kind")); kind != "" {
		all = where(all, func(e events.Event) bool { return e.Kind == kind })
	}
	view.List = paginate(search(all, v.query, func(e events.Event) string {
		return e.Author + " " + e.Text + " " + strings.Join(e.Keys, " ")
	}), v.query, eventsPerPage)
	return view, err
}
