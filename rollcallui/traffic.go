package rollcallui

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

const (
	trafficWindow = 2 * time.Second // how long the callers count at a time; a page's next update starts the next window
	trafficStale  = 15 * time.Second
	plotSpan      = 2 * time.Minute
	callersShown  = 10
)

// A trafficLog is what a service's callers have counted while a page of it was open.
type trafficLog struct {
	last    rollcall.Traffic
	samples []sample // oldest first, within plotSpan
	problem string   // why the last window gave nothing
}

// A sample is the rates of one window, in calls a second.
type sample struct {
	ended           time.Time
	calls, failures float64
}

// countTraffic has the callers count for one window, and adds the result to log. A failure goes
// into the log too: as an error, it would have the whole page report an outage.
func (s *source) countTraffic(ctx context.Context, service string, log trafficLog) (trafficLog, error) {
	counted, err := s.op.Client.Traffic(ctx, service, trafficWindow)
	if err != nil {
		return trafficLog{samples: log.samples, problem: message(err)}, nil
	}
	total := ops.TrafficOf(service, trafficWindow, counted, nil, nil).Total
	recent := where(log.samples, func(s sample) bool { return time.Since(s.ended) < plotSpan })
	return trafficLog{last: counted, samples: append(recent, sample{time.Now(), total.PerSecond, total.PerSecond * total.FailureShare()})}, nil
}

type trafficView struct {
	ops.Traffic
	IsCounted bool
	Problem   string
	Plot      plot
	ByCaller  excerpt[callerRow] // those with the most failures first, and then by host
}

type callerRow struct {
	ops.Rate
	Serves []string
}

// trafficOf returns the last window's counts, and starts the next window. It does that only for
// a stream, since any other request would be answered before its window had ended.
func (v *visit) trafficOf(service string, processes []ops.Process) trafficView {
	if !v.streaming {
		return trafficView{}
	}
	log := v.traffic.latest(service, v.began.Add(-shareFor))
	if log.problem != "" || len(log.samples) == 0 || time.Since(log.samples[len(log.samples)-1].ended) > trafficStale {
		return trafficView{Problem: log.problem}
	}
	t := trafficView{Traffic: ops.TrafficOf(service, trafficWindow, log.last, nil, processes), IsCounted: true, Plot: plotOf(log.samples)}
	slices.SortStableFunc(t.Callers, func(a, b ops.Rate) int { return cmp.Compare(b.Failures, a.Failures) })
	serves := servedByProcess(processes)
	for _, rate := range t.Callers {
		t.ByCaller.Shown = append(t.ByCaller.Shown, callerRow{rate, slices.Sorted(maps.Keys(serves[rate.ID]))})
	}
	if !v.query.Has("callers") {
		t.ByCaller = first(callersShown, t.ByCaller.Shown)
	}
	return t
}

// Of returns the calls to an instance, or nil if they are not known.
func (t trafficView) Of(id string) *ops.Rate {
	at, found := slices.BinarySearchFunc(t.Instances, id, func(r ops.Rate, id string) int { return cmp.Compare(r.ID, id) })
	switch {
	case found:
		return &t.Instances[at]
	case t.IsCounted:
		return &ops.Rate{ID: id}
	}
	return nil
}

// A plot is two SVG paths in a box that is plotSpan wide, in seconds, and 100 high. The newest sample is at the right.
type plot struct {
	Calls, Failures string
	Top             float64 // calls a second
}

func plotOf(samples []sample) (p plot) {
	for _, s := range samples {
		p.Top = max(p.Top, s.calls)
	}
	var calls, failures strings.Builder
	newest := samples[len(samples)-1].ended
	for i, s := range samples {
		width := trafficWindow
		if i > 0 && s.ended.Sub(samples[i-1].ended) < trafficStale { // else nobody was looking, which shows as a gap
			width = s.ended.Sub(samples[i-1].ended)
		}
		right := (plotSpan - newest.Sub(s.ended)).Seconds()
		for path, rate := range map[*strings.Builder]float64{&calls: s.calls, &failures: s.failures} {
			if rate > 0 {
				const least = 3 // so that one failure in a thousand shows
				fmt.Fprintf(path, "M%.1f 100v-%.0fH%.1fV100z", right, max(100*rate/p.Top, least), right-width.Seconds())
			}
		}
	}
	p.Calls, p.Failures = calls.String(), failures.String()
	return p
}
