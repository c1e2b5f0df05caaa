package rollcallgrpc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A fleet is a caller and providers whose leases lapse only when the test says so.
type fleet struct {
	consumer
	redis  *redistest.Server
	caller *testbed.Node
	paths  map[string]*nat
}

func newFleet(t *testing.T, ids ...string) *fleet {
	t.Parallel()
	f := &fleet{redis: redistest.Mini(t), paths: map[string]*nat{}}
	f.caller = testbed.Join(t, f.redis, rollcall.Options{TTL: 2 * time.Second, RefreshInterval: 50 * time.Millisecond})
	providers := testbed.Join(t, f.redis, testbed.EventsOnly)
	for _, id := range ids {
		f.paths[id] = &nat{Listener: redistest.Listen(t)}
		provideOn(t, providers, f.paths[id], rollcall.Instance{ID: id})
	}
	providers.Crash() // they have lost Redis, and nothing else
	f.consumer = dial(t, f.caller)
	return f
}

// lapse ends a lease, and waits for the caller to sweep it.
func (f *fleet) lapse(id string) {
	f.t.Helper()
	require.EqualValues(f.t, 1, f.redis.Do("ZADD", "rollcall:{default}:leases:"+service, "XX", "CH", 1, "i:"+id).Val())
	redistest.Until(f.t, id+" is no longer listed", func() bool {
		f.redis.Do("ZADD", "rollcall:{default}:services", "XX", 1, service) // it is due for a sweep
		return !slices.Contains(f.caller.IDs(service), id)
	})
}

func TestInstancesThatLoseOnlyRedisKeepTheirCalls(t *testing.T) {
	f := newFleet(t, "a", "b", "c")
	f.reaches(3)
	load := testbed.StartLoad(t, 2, f.try)
	f.lapse("a")
	f.reaches(2) // one of three has most likely died
	f.lapse("b")
	f.reaches(3)
	f.lapse("c")
	f.reaches(3)
	assert.Empty(t, load.Stop())
	f.caller.Logs("most leases have lapsed")
	for id, path := range f.paths {
		assert.Len(t, path.accepted(), 1, id)
	}

	require.NoError(t, f.caller.SetDraining(t.Context(), service, "a", true))
	f.reaches(2)
}

func TestALapsedInstanceWhoseConnectionBreaksGetsNoMoreCalls(t *testing.T) {
	f := newFleet(t, "a", "b", "c")
	f.reaches(3)
	f.lapse("a")
	f.reaches(2)
	require.NoError(t, f.paths["a"].accepted()[0].Close()) // while it gets no calls
	f.lapse("b")
	f.lapse("c")
	require.NoError(t, f.paths["b"].accepted()[0].Close()) // while it does; its address still answers
	redistest.Until(t, "only c is left", func() bool { return len(f.caller.Health()) == 1 && f.tally(30)["c"] == 30 })
}

func TestALapsedInstanceThatIsListedAgainGetsItsCallsBack(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	caller, cutOff := testbed.Join(t, s, testbed.Steady), testbed.Join(t, s, testbed.Steady)
	provide(t, caller, "b", 0)
	provide(t, caller, "c", 0)
	provide(t, cutOff, "a", 0)
	f := &fleet{consumer: dial(t, caller), redis: s, caller: caller}
	f.reaches(3)
	cutOff.Link.Cut()
	f.lapse("a")
	f.reaches(2)
	cutOff.Link.Restore()
	f.reaches(3)
}

func TestAnotherServerOnALapsedAddressIsNotKept(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	caller := testbed.Join(t, s, testbed.Steady)
	f := &fleet{consumer: dial(t, caller), redis: s, caller: caller}
	stranger, listener := grpc.NewServer(), redistest.Listen(t)
	go func() { _ = stranger.Serve(listener) }()
	t.Cleanup(stranger.Stop)
	crashed := testbed.Join(t, f.redis, testbed.EventsOnly)
	crashed.Must(rollcall.Instance{Service: service, ID: "a", Addr: listener.Addr().String()})
	crashed.Crash()
	fails := func(text string) {
		redistest.Until(t, "calls fail with "+text, func() bool { return strings.Contains(fmt.Sprint(f.try()), text) })
	}
	fails("unknown service")
	f.lapse("a")
	fails("no instance")
}
