package rollcall_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func setLoad(load int) func(*rollcall.Instance) { return func(i *rollcall.Instance) { i.Load = load } }

// stored reads a service as a process that has just started would.
func stored(t *testing.T, s *server, service string) []rollcall.Instance {
	t.Helper()
	n := join(t, s, eventsOnly)
	defer func() { _ = n.Close() }()
	return n.List(service)
}

// capture passes all on, and keeps the first script that holds text. One that
// Redis may not have yet counts too, since go-redis then sends its source.
func capture(n *testbed.Node, text string) <-chan redistest.Frame {
	frames := make(chan redistest.Frame, 1)
	n.Link.Intercept(func(f redistest.Frame) {
		if f.IsScript(text) {
			select {
			case frames <- f:
			default:
			}
		}
		f.Forward()
	})
	return frames
}

func TestRegisterListsTheInstanceForAll(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, other := join(t, s, eventsOnly), join(t, s, eventsOnly)
		n.Sees("pay")
		other.Sees("pay")
		metadata := map[string]string{"zone": "é\x00\"<b>", "": ""}
		began := time.Now().Truncate(time.Second)
		reg := n.Must(rollcall.Instance{Service: "pay", Addr: " 10.0.0.7:80\n", Load: -3, Metadata: metadata})
		metadata["zone"] = "changed by the caller"

		want := rollcall.Instance{
			Service: "pay", ID: "10.0.0.7:80", Addr: "10.0.0.7:80", Weight: 100, Load: -3,
			Metadata: map[string]string{"zone": "é\x00\"<b>", "": ""}, Started: reg.Instance().Started,
		}
		assert.WithinRange(t, want.Started, began, time.Now())
		assert.Equal(t, want, reg.Instance())
		assert.Equal(t, []rollcall.Instance{want}, n.List("pay"))
		other.Sees("pay", want.ID)
		assert.Equal(t, []rollcall.Instance{want}, other.List("pay"))
		assert.NoError(t, reg.Err())
	})
}

func TestAClientSeesItsOwnWritesWithoutPubSub(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		n.Sees("pay")
		n.Link.DropMessages()
		reg := n.Add("pay", "a")
		join(t, s, eventsOnly).Add("pay", "b") // leaves a gap before the next write
		require.NoError(t, reg.Update(t.Context(), setLoad(5)))
		assert.Equal(t, 5, n.List("pay")[0].Load)
		require.NoError(t, reg.Unregister())
		assert.Equal(t, []string{"b"}, n.IDs("pay"))
	})
}

func TestRegisterRefusesBadInput(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		for cause, change := range map[string]func(*rollcall.Instance){
			"service is empty":  func(i *rollcall.Instance) { i.Service = "" },
			"the limit is 255":  func(i *rollcall.Instance) { i.Service = strings.Repeat("x", 256) },
			"control character": func(i *rollcall.Instance) { i.ID = "a\x1b[2J" },
			"is not UTF-8":      func(i *rollcall.Instance) { i.ID = "\xff" },
			"not host:port":     func(i *rollcall.Instance) { i.Addr = "::1:80" },
			"is a URL":          func(i *rollcall.Instance) { i.Addr = "http://pay:80" },
			"needs a port":      func(i *rollcall.Instance) { i.Addr = ":0" },
			"nor a DNS name":    func(i *rollcall.Instance) { i.Addr = "a@b/c:80" },
			"weight -1":         func(i *rollcall.Instance) { i.Weight = -1 },
			"weight 1000001":    func(i *rollcall.Instance) { i.Weight = 1_000_001 },
			"16 KiB":            func(i *rollcall.Instance) { i.Metadata = map[string]string{"k": strings.Repeat("x", 16<<10)} },
			"base64":            func(i *rollcall.Instance) { i.Metadata = map[string]string{"k": "\xff"} },
		} {
			inst := rollcall.Instance{Service: "pay", Addr: "127.0.0.1:1"}
			change(&inst)
			_, err := n.Register(t.Context(), inst)
			require.ErrorIs(t, err, rollcall.ErrInvalid, cause)
			assert.ErrorContains(t, err, cause)
			assert.NotContains(t, err.Error(), "\x1b")
		}
		assert.Empty(t, s.Keys())
	})
}

func TestNamesStayText(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		names := []string{"*", "a b", "a:b", "leases:a", "v", "{x}", "]]..os.exit()--", "支付", "Pay", "pay"}
		for _, name := range names {
			n.Sees(name)
			n.Add(name, name)
		}
		for _, name := range names {
			assert.Equal(t, []string{name}, n.IDs(name))
		}
		services, err := n.Services(t.Context())
		require.NoError(t, err)
		assert.ElementsMatch(t, names, services)
		assert.IsIncreasing(t, services)
	})
}

func TestAnUnspecifiedHostBecomesAnAddressOfThisMachine(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), steady)
	own, err := net.InterfaceAddrs()
	require.NoError(t, err)
	for _, addr := range []string{":8080", "0.0.0.0:8080", "[::]:8080"} {
		host, port, err := net.SplitHostPort(n.Must(rollcall.Instance{Service: addr, Addr: addr}).Instance().Addr)
		require.NoError(t, err)
		assert.Equal(t, "8080", port)
		assert.Contains(t, fmt.Sprint(own), host+"/")
	}
	assert.Equal(t, 3, n.Log.Count("chose the address"))
	assert.Equal(t, "[fd00::7]:80", n.Must(rollcall.Instance{Service: "v6", Addr: "[fd00::7]:80"}).Instance().Addr)
}

func TestUpdate(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		reg := n.Add("pay", "a")
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				assert.NoError(t, reg.Update(t.Context(), func(inst *rollcall.Instance) {
					inst.Load++
					inst.Metadata[fmt.Sprint(i)] = "x"
				}))
			})
		}
		wg.Wait()
		want := reg.Instance()
		assert.Equal(t, 20, want.Load)
		assert.Len(t, want.Metadata, 20)

		for cause, change := range map[string]func(*rollcall.Instance){
			"set Draining":  func(i *rollcall.Instance) { i.Weight = 0 },
			"cannot change": func(i *rollcall.Instance) { i.ID, i.Metadata["0"] = "b", "y" },
			"nil":           nil,
		} {
			err := reg.Update(t.Context(), change)
			require.ErrorIs(t, err, rollcall.ErrInvalid)
			assert.ErrorContains(t, err, cause)
		}
		n.Link.Cut()
		require.Error(t, reg.Update(t.Context(), setLoad(99)))
		assert.Equal(t, want, reg.Instance())
		assert.Equal(t, []rollcall.Instance{want}, stored(t, s, "pay"))
	})
}

func TestAnInstanceReturnsAfterACutLongerThanItsTTL(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, other := join(t, s, brief), join(t, s, steady)
		reg := n.Add("pay", "a")
		other.Sees("pay", "a")
		n.Link.Cut()
		other.Sees("pay")
		require.ErrorContains(t, reg.Err(), "not renewed in time")
		until(t, "Redis has forgotten it", func() bool { return len(s.Keys()) == 0 })

		n.Link.Restore()
		until(t, "it is back, with the same Started", func() bool {
			return assert.ObjectsAreEqual([]rollcall.Instance{reg.Instance()}, other.List("pay")) && reg.Err() == nil
		})
	})
}

func TestDeletedKeysComeBackAsLastUpdated(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		reg := join(t, s, brief).Add("pay", "a")
		require.NoError(t, reg.Update(t.Context(), setLoad(7)))
		s.Do("FLUSHALL")
		other := join(t, s, steady)
		until(t, "it is back", func() bool { return assert.ObjectsAreEqual([]rollcall.Instance{reg.Instance()}, other.List("pay")) })
	})
}

func TestCrashedInstancesLeaveNothingInRedis(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, rollcall.Options{TTL: 2 * time.Second})
		for i := range 1000 {
			n.Add(fmt.Sprint("service-", i%3), fmt.Sprint(i))
		}
		n.Crash()
		join(t, s, steady).Sees("unrelated") // any client sweeps
		until(t, "Redis is empty", func() bool { return len(s.Keys()) == 0 })
	})
}

func TestLateWritesNeitherReviveNorUndo(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, rollcall.Options{TTL: 3 * time.Second})
		frames := capture(n, `"addr"`)
		reg := n.Add("pay", "a")
		register := testbed.Receive(t, frames)
		frames = capture(n, `"load":1`)
		require.NoError(t, reg.Update(t.Context(), setLoad(1)))
		update := testbed.Receive(t, frames)
		heartbeat := testbed.Receive(t, capture(n, "i:a"))
		require.NoError(t, reg.Update(t.Context(), setLoad(2)))
		n.Exchanges(3) // Redis has every script by now

		replay := func() {
			for _, f := range []redistest.Frame{register, update, heartbeat} {
				f.Replay(t, s)
			}
		}
		replay()
		assert.Equal(t, []rollcall.Instance{reg.Instance()}, stored(t, s, "pay"))
		require.NoError(t, reg.Unregister())
		replay()
		assert.Empty(t, stored(t, s, "pay"))
		assert.NoError(t, reg.Unregister())
		assert.ErrorIs(t, reg.Update(t.Context(), setLoad(3)), rollcall.ErrClosed)
	})
}

func TestTheLatestRegistrationOwnsAnID(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		beating := join(t, s, brief).Add("pay", "a")
		updating := join(t, s, eventsOnly).Add("pay", "a")
		leaving := join(t, s, eventsOnly).Add("pay", "a")
		latest := join(t, s, eventsOnly).Add("pay", "a")
		assert.True(t, latest.Instance().Started.After(leaving.Instance().Started))

		until(t, "a heartbeat finds out", func() bool { return strings.Contains(fmt.Sprint(beating.Err()), "later registration") })
		assert.ErrorIs(t, beating.Err(), rollcall.ErrConflict)
		assert.ErrorIs(t, updating.Update(t.Context(), setLoad(1)), rollcall.ErrConflict)
		assert.NoError(t, leaving.Unregister())
		assert.Equal(t, []rollcall.Instance{latest.Instance()}, stored(t, s, "pay"))
		assert.NoError(t, latest.Err())
	})
}

// failedRegister has a Register of "a" end by its context once Redis could have
// it. It returns that write, when the clean-up after it has been answered.
func failedRegister(t *testing.T, n *testbed.Node, lands bool) redistest.Frame {
	n.Add("warm", "x")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var write, cleanUp atomic.Pointer[redistest.Frame]
	var answered atomic.Bool
	n.Link.Intercept(func(f redistest.Frame) {
		switch w, c := write.Load(), cleanUp.Load(); {
		case f.IsScript("i:a") && write.CompareAndSwap(nil, &f):
			if !lands {
				cancel()
				return
			}
		case f.IsScript("i:a"):
			cleanUp.Store(&f)
		case w != nil && f.SameConnection(*w):
			cancel() // its reply
			return
		case c != nil && f.SameConnection(*c):
			answered.Store(true)
		}
		f.Forward()
	})
	require.ErrorIs(t, errOf(n.Register(ctx, rollcall.Instance{Service: "pay", ID: "a", Addr: "127.0.0.1:1"})), context.Canceled)
	until(t, "it has cleaned up", answered.Load)
	n.Link.Restore()
	return *write.Load()
}

func TestAFailedRegisterNeitherTakesTheIDFromItsRetryNorLiftsADrain(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		for _, lands := range []bool{false, true} {
			before := join(t, s, eventsOnly)
			before.Add("pay", "a")
			require.NoError(t, before.SetDraining(t.Context(), "pay", "a", true))
			before.Crash()

			n := join(t, s, eventsOnly)
			delayed := failedRegister(t, n, lands)
			want := n.Add("pay", "a").Instance()
			delayed.Replay(t, s)
			want.Draining = true
			assert.Equal(t, []rollcall.Instance{want}, stored(t, s, "pay"))
		}
	})
}

func TestClocksThatDifferByMinutesHaveNoEffect(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	for _, skew := range []time.Duration{-10 * time.Minute, 10 * time.Minute} {
		s := redistest.Mini(t)
		now := time.Now().Add(skew).Truncate(time.Millisecond)
		s.Mini.SetTime(now)
		// A heartbeat that is batched with a resync may count on from Redis's last reading,
		// which puts the lease's end past the TTL on a clock that stands still.
		n, other := join(t, s, rollcall.Options{TTL: brief.TTL, RefreshInterval: time.Hour}), join(t, s, steady)
		assert.True(t, n.Add("pay", "a").Instance().Started.Equal(now))
		other.Sees("pay", "a")
		n.Crash()
		other.Exchanges(20)
		assert.Equal(t, []string{"a"}, other.IDs("pay"), "Redis's clock has stood still")
		s.Mini.SetTime(now.Add(brief.TTL + time.Millisecond))
		other.Sees("pay")
	}
}

func TestOnHeartbeatReportsHarmOnlyThemselves(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, other := join(t, s, brief), join(t, s, steady)
		reg := n.Add("pay", "a")
		var calls atomic.Int32
		blocked, release := make(chan struct{}), make(chan struct{})
		reg.OnHeartbeat(func(_ context.Context, inst *rollcall.Instance) {
			switch calls.Add(1) {
			case 1:
				panic("in a report")
			case 2:
				inst.Load, inst.Metadata["state"] = 7, "warm"
			case 3:
				close(blocked)
				<-release
				inst.Load = 8
			}
		})
		shows := func(load, weight int) {
			until(t, "the report shows", func() bool {
				list := other.List("pay")
				return len(list) == 1 && list[0].Load == load && list[0].Weight == weight && list[0].Metadata["state"] == "warm"
			})
		}
		testbed.Receive(t, blocked)
		n.Exchanges(10)
		shows(7, 100)
		assert.EqualValues(t, 3, calls.Load(), "one call at a time")
		assert.Equal(t, 1, n.Log.Count("in a report"))

		require.NoError(t, reg.Update(t.Context(), func(i *rollcall.Instance) { i.Weight = 5 }))
		close(release)
		shows(8, 5) // the slow report does not undo the update

		closed := make(chan error)
		reg.OnHeartbeat(func(context.Context, *rollcall.Instance) { closed <- n.Close() })
		assert.NoError(t, testbed.Receive(t, closed))
	})
}

func TestDrainWaitsForCallersThatMissTheEvent(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		opts := rollcall.Options{TTL: 3 * time.Second, RefreshInterval: 2 * time.Second}
		n, caller := join(t, s, opts), join(t, s, opts)
		reg := n.Add("pay", "a")
		reg.OnHeartbeat(func(_ context.Context, inst *rollcall.Instance) { inst.Draining = false })
		caller.Sees("pay", "a")
		caller.Link.DropMessages()

		require.NoError(t, reg.Drain(t.Context()))
		_, err := caller.Pick(t.Context(), "pay")
		require.ErrorIs(t, err, rollcall.ErrNoInstances)
		assert.ErrorContains(t, err, "draining")
		assert.True(t, reg.Instance().Draining, "no report undoes it")

		require.NoError(t, reg.Update(t.Context(), func(i *rollcall.Instance) { i.Draining = false }))
		assert.NoError(t, errOf(n.Pick(t.Context(), "pay")))
	})
}

func TestAnOperatorsDrainOutlastsTheOwner(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n, operator := join(t, s, brief), join(t, s, steady)
		isDraining := func(want bool) {
			t.Helper()
			var list []rollcall.Instance
			until(t, "it is listed", func() bool { list = stored(t, s, "pay"); return len(list) == 1 })
			assert.Equal(t, want, list[0].Draining)
		}
		drain := func(draining bool) { require.NoError(t, operator.SetDraining(t.Context(), "pay", "a", draining)) }
		require.ErrorIs(t, operator.SetDraining(t.Context(), "pay", "a", true), rollcall.ErrNoInstances)

		reg := n.Add("pay", "a")
		drain(true)
		require.NoError(t, reg.Update(t.Context(), setLoad(1)))
		isDraining(true)
		assert.False(t, reg.Instance().Draining)
		s.Do("FLUSHALL")
		isDraining(true)
		drain(false)
		isDraining(false)

		drain(true)
		n.Crash()
		operator.Sees("pay")
		restarted := join(t, s, steady)
		reg = restarted.Add("pay", "a")
		isDraining(true)
		require.NoError(t, reg.Unregister())
		restarted.Add("pay", "a")
		isDraining(false)
	})
}

func TestConcurrentRegistrationsEachGetTheirOwnOutcome(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		s.Do("SET", key("service:broken"), "a string")
		n.Sees("pay")
		var hung atomic.Int32
		n.Link.Intercept(func(f redistest.Frame) {
			if f.IsScript("i:hung") {
				hung.Add(1)
			} else {
				f.Forward()
			}
		})
		ctx, giveUp := context.WithCancel(t.Context())
		var stuck, wg sync.WaitGroup
		for i := range int32(4) { // calls that hang must not hold up later ones
			stuck.Go(func() {
				_, err := n.Register(ctx, rollcall.Instance{Service: "other", ID: "hung", Addr: "127.0.0.1:1"})
				assert.Error(t, err)
			})
			until(t, "it is sent", func() bool { return hung.Load() > i })
		}

		want := make([]rollcall.Instance, 250)
		for i := range want {
			wg.Go(func() {
				reg, err := n.Register(t.Context(), rollcall.Instance{Service: "pay", ID: fmt.Sprintf("%03d", i), Addr: "127.0.0.1:1", Load: i})
				if assert.NoError(t, err) {
					want[i] = reg.Instance()
				}
			})
			wg.Go(func() {
				assert.ErrorContains(t, errOf(n.Register(t.Context(), rollcall.Instance{Service: "broken", Addr: "127.0.0.1:1"})), "WRONGTYPE")
			})
		}
		wg.Wait()
		assert.Equal(t, want, n.List("pay"))
		giveUp()
		stuck.Wait()
	})
}
