package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/store"
)

// Traffic is a [rollcall.Traffic] as rates.
type Traffic struct {
	Service   string  `json:"service"`
	Seconds   float64 `json:"seconds"` // the length of the window
	Total     Rate    `json:"total"`
	Instances []Rate  `json:"instances"` // sorted by ID, with the listed ones that got no call
	Callers   []Rate  `json:"callers"`   // sorted by host and ID
	Silent    int     `json:"silent"`    // listed callers that gave no answer
}

// A Rate is the calls to an instance, or of a caller, in one window.
type Rate struct {
	ID        string  `json:"id,omitempty"`   // of the instance or the process
	Host      string  `json:"host,omitempty"` // of a caller
	Calls     uint64  `json:"calls"`
	Failures  uint64  `json:"failures"`
	PerSecond float64 `json:"per_second"`
	MeanMS    float64 `json:"mean_ms"` // the mean latency; 0 without calls
	LastError string  `json:"last_error,omitempty"`
}

// FailureShare is from 0 to 1.
func (r Rate) FailureShare() float64 { return float64(r.Failures) / float64(max(r.Calls, 1)) }

// Mean is MeanMS as a duration.
func (r Rate) Mean() time.Duration { return time.Duration(r.MeanMS * float64(time.Millisecond)) }

// Traffic has a service's callers count their calls for the length of window.
func (o Operator) Traffic(ctx context.Context, service string, window time.Duration) (Traffic, error) {
	counted, err := o.Client.Traffic(ctx, service, window)
	if err != nil {
		return Traffic{}, err
	}
	list, err := o.Client.Instances(ctx, service)
	if err != nil {
		return Traffic{}, err
	}
	processes, err := o.Processes(ctx)
	return TrafficOf(service, window, counted, list, processes), err
}

// TrafficOf turns what was counted in window into rates. list and processes may be nil.
func TrafficOf(service string, window time.Duration, counted rollcall.Traffic, list []rollcall.Instance, processes []Process) Traffic {
	rate := func(id, host string, calls rollcall.Tally) Rate {
		return Rate{
			ID: id, Host: host, Calls: calls.Calls, Failures: calls.Failures, LastError: calls.LastError,
			PerSecond: float64(calls.Calls) / window.Seconds(),
			MeanMS:    float64(calls.TotalTime) / float64(time.Millisecond) / float64(max(calls.Calls, 1)),
		}
	}
	t := Traffic{Service: service, Seconds: window.Seconds(), Instances: []Rate{}, Callers: []Rate{}, Silent: counted.Silent}

	ids := slices.Collect(maps.Keys(counted.Instances))
	for _, instance := range list {
		ids = append(ids, instance.ID)
	}
	slices.Sort(ids)
	var total store.Tally
	for _, id := range slices.Compact(ids) {
		t.Instances, total = append(t.Instances, rate(id, "", counted.Instances[id])), total.Plus(store.Tally(counted.Instances[id]))
	}
	t.Total = rate("", "", rollcall.Tally(total))

	hosts := map[string]string{}
	for _, p := range processes {
		hosts[p.ID] = p.Host()
	}
	for id, calls := range counted.Callers {
		t.Callers = append(t.Callers, rate(id, hosts[id], calls))
	}
	slices.SortFunc(t.Callers, func(a, b Rate) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID)) })
	return t
}
