package rollcall

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/traffic"
)

// Traffic is what a service's callers counted in one window of time.
type Traffic struct {
	Instances map[string]Tally // by instance ID, over all callers; one that got no call is absent
	Callers   map[string]Tally // by [Process.ID], each that answered
	Silent    int              // listed callers that gave no answer, as those of the second release
}

// A Tally counts attempts that have ended. A call that is retried counts once for each.
type Tally struct {
	Calls     uint64
	Failures  uint64        // those that went badly, under [WithKey] too
	TotalTime time.Duration // the sum of their [Call.Took]
	LastError string        // a short cause, such as "status 503"; never a URL or a body
}

// Traffic asks the running callers of service to count their calls to it for d, and
// returns the sums. It counts calls through [Client.Transport], [Client.Begin] and
// gRPC. It takes d, and about a second more if a listed caller does not answer.
// A d that is not positive, or is more than an hour, is [ErrInvalid].
//
// Nothing is counted while nobody asks. Several may ask at once: a caller serves 64
// questions, and beyond that drops the one that would end last.
func (c *Client) Traffic(ctx context.Context, service string, d time.Duration) (Traffic, error) {
	var sums traffic.Sums
	err := c.checkOpen(limits.CheckName("service", service), checkWindow(d))
	if err == nil {
		sums, err = traffic.Asker{Link: c.link, Hub: c.hub, Store: c.store}.Ask(ctx, service, d)
	}
	if err != nil {
		return Traffic{}, errs.Wrap(err, "traffic of service %s", limits.Quote(service))
	}
	return Traffic{Instances: talliesOf(sums.Instances), Callers: talliesOf(sums.Callers), Silent: sums.Silent}, nil
}

func checkWindow(d time.Duration) error {
	if d <= 0 || d > traffic.LongestWindow {
		return fmt.Errorf("the window is %v; it must be more than 0 and at most an hour", d)
	}
	return nil
}

func talliesOf(stored map[string]store.Tally) map[string]Tally {
	tallies := make(map[string]Tally, len(stored))
	for id, t := range stored {
		tallies[id] = Tally(t)
	}
	return tallies
}

// observeCalls is how the client's [traffic.Reporter] sees its calls.
func (c *Client) observeCalls(service string, count func(instance string, call store.Tally)) (stop func()) {
	return c.calls.Hook(func(_ context.Context, call health.Ended[*Endpoint]) {
		if call.Service != service {
			return
		}
		one := store.Tally{Calls: 1, TotalTime: call.Took}
		if call.Failure != nil {
			one.Failures, one.LastError = 1, health.Cause(call.Failure)
		}
		count(call.Endpoint.ID, one)
	})
}
