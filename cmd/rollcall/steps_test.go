package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// slowShell is for a test that waits for several of the judge's windows.
func slowShell(t *testing.T) (shell, *redistest.Server) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Mini(t)
	return shell{t: t, url: "redis://" + s.Addr}, s
}

// keepCalling has a process call service, with the outcome that an instance gives, until the test ends.
func keepCalling(t *testing.T, s *redistest.Server, opts rollcall.Options, service string, outcome func(rollcall.Instance) error) *testbed.Load {
	opts.TTL = time.Minute
	n := testbed.Join(t, s, opts)
	load := testbed.StartLoad(t, 1, func() error {
		inst, done, err := n.Begin(context.Background(), service)
		done(outcome(inst))
		return err
	})
	redistest.Until(t, "the caller is listed", func() bool {
		processes, _ := n.Processes(t.Context())
		for _, p := range processes {
			if len(p.Calls) > 0 && p.Calls[0] == service {
				return true
			}
		}
		return false
	})
	return load
}

// servingFleet is newFleet with an instance of web in each process, whose ID is the process's index.
// breaks is how a call to one goes: badly while its limit is 13.
func servingFleet(t *testing.T, s *redistest.Server) (nodes []*testbed.Node, breaks func(rollcall.Instance) error) {
	nodes, all := newFleet(t, s)
	for i, n := range nodes {
		n.Add("web", fmt.Sprint(i))
	}
	redistest.Until(t, "the processes say what they serve", func() bool {
		processes, _ := nodes[0].Processes(t.Context())
		serving := 0
		for _, p := range processes {
			serving += len(p.Serves)
		}
		return serving == len(nodes)
	})
	return nodes, func(inst rollcall.Instance) error {
		if i, err := strconv.Atoi(inst.ID); err == nil && all[i].Get().Limit == 13 {
			return rollcall.ErrInternal
		}
		return nil
	}
}

func TestStepsWithdrawAValueThatFailsCallsThoughNoCallerSetsATargetAside(t *testing.T) {
	for name, share := range map[string]string{"beside others": "25%", "with no others": "100%"} {
		t.Run(name, func(t *testing.T) {
			sh, s := slowShell(t)
			_, breaks := servingFleet(t, s)
			keepCalling(t, s, rollcall.Options{KeepOutliers: true}, "web", breaks)
			sh.start("config", "set", "app", "limit=13", "--steps", share, "--bake", "1h").
				ends(exitRejected, "step 1", "fail clearly more often; judged by", "internal error", "aborted the canary")
			sh.untouched()
		})
	}
}

func TestAnUnrelatedInstanceThatDiesExcusesNoTarget(t *testing.T) {
	sh, s := slowShell(t)
	nodes, breaks := servingFleet(t, s)
	var broken atomic.Bool
	keepCalling(t, s, rollcall.Options{}, "web", func(inst rollcall.Instance) error {
		switch {
		case inst.ID == "unrelated":
			return rollcall.ErrUnreachable
		case broken.Load():
			return breaks(inst)
		}
		return nil
	})
	steps := sh.start("config", "set", "app", "limit=13", "--canary", "zone=b", "--steps", "100%", "--bake", "1h")
	steps.notes("step 1")
	nodes[0].Add("web", "unrelated")
	sh.prints("unreachable", "instances", "web")
	broken.Store(true)
	steps.ends(exitRejected, "do worse", "aborted the canary")
}

func TestStepsWithdrawAValueThatBreaksAPreferredZone(t *testing.T) {
	sh, s := slowShell(t)
	_, breaks := servingFleet(t, s)
	keepCalling(t, s, rollcall.Options{Balancer: rollcall.Prefer(func(i rollcall.Instance) bool { return i.ID >= "2" }, nil)}, "web", breaks)
	sh.start("config", "set", "app", "limit=13", "--canary", "zone=b", "--steps", "100%", "--bake", "1h").ends(exitRejected, "do worse")
}

func TestAStepWaitsForMinCallsAndSaysHowManyItJudgedBy(t *testing.T) {
	sh, s := slowShell(t)
	_, breaks := servingFleet(t, s)
	args := []string{"config", "set", "app", "limit=20", "--steps", "50%", "--bake", "0s", "--min-calls", "30"}
	sh.timesOut("got 0 of the 30 that a step needs\naborted the canary", args...)
	sh.untouched()

	steps := sh.start(args...)
	steps.notes("too few calls")
	keepCalling(t, s, rollcall.Options{}, "web", breaks)
	steps.ends(0, "wrote revision 1")
	assert.Regexp(t, `\nweb: judged by \d\d+ calls \(0.0% failed; mean [\d.]+ms\), against \d+ calls`, steps.stderr.String())
}

func TestADeployDuringStepsIsNoCrash(t *testing.T) {
	sh, s := slowShell(t)
	nodes, all := newFleet(t, s)
	steps := sh.start("config", "set", "app", "limit=20", "--steps", "1%", "--bake", "3s")
	steps.notes("step 1")
	target := all.with(20)[0]
	for i := range nodes { // the target is last, so that others have stopped before it
		require.NoError(t, nodes[(target+1+i)%len(nodes)].Close())
		testbed.Bind[settings](process(t, s, fmt.Sprint("new-", i)), "app")
	}
	steps.ends(0, "wrote revision 1")
	assert.NotContains(t, steps.stderr.String(), "crashed")
}

func TestATargetThatStopsInGoodOrderAsItIsAskedIsNoCrash(t *testing.T) {
	sh, s := slowShell(t)
	nodes, _ := newFleet(t, s)
	var armed atomic.Bool
	closed := make(chan error, 1)
	nodes[0].Link.Intercept(func(f redistest.Frame) {
		if isQuestion := f.IsMessage() && strings.Contains(f.Text, "question:app"); !isQuestion || !armed.Load() {
			f.Forward()
		} else if armed.Swap(false) {
			go func() { closed <- nodes[0].Close() }()
		}
	})
	_, err := testbed.Bind[settings](nodes[0], "app").Observe(func(now *settings) error { armed.Store(now.Limit == 20); return nil })
	require.NoError(t, err)
	sh.fails(0, "wrote revision 1", "config", "set", "app", "limit=20", "--steps", "100%", "--bake", "0s")
	assert.NoError(t, testbed.Receive(t, closed))
}

func TestStepsStopAtAValueOnWhichEveryTargetExits(t *testing.T) {
	sh, s := slowShell(t)
	nodes, all := newFleet(t, s)
	steps := sh.start("config", "set", "app", "limit=13", "--steps", "1%", "--bake", "1h")
	for stops := range 3 {
		redistest.Until(t, "the step begins again", func() bool { return steps.stderr.Count("step 1") > stops })
		target := all.with(13)[0]
		require.NoError(t, nodes[target].Close())
		nodes[target] = process(t, s, "restarted")
		all[target] = testbed.Bind[settings](nodes[target], "app")
	}
	steps.ends(exitRejected, "keep stopping", "aborted the canary")
}

func TestStepsWaitOutAnOutageAtAStepsEnd(t *testing.T) {
	// Once the canary has started, the first question confirms that the targets are alive, and the second is the promotion's check.
	for question := range int32(2) {
		t.Run(fmt.Sprint("at question ", question+1), func(t *testing.T) {
			_, s := slowShell(t)
			_, all := newFleet(t, s)
			link := redistest.NewProxy(t, s.Addr)
			var asked atomic.Int32
			link.Intercept(func(f redistest.Frame) {
				if f.Request && strings.Contains(f.Text, "question:app") && len(all.with(20)) > 0 && asked.Add(1) == question+1 {
					go link.Cut()
					return
				}
				f.Forward()
			})
			steps := shell{t: t, url: "redis://" + link.Addr}.start("config", "set", "app", "limit=20", "--steps", "1%", "--bake", "0s")
			steps.notes("waiting, for up to")
			link.Restore()
			steps.ends(0, "wrote revision 1")
		})
	}
}

func TestTimeInWhichNoCallerAnswersIsNoBakeTime(t *testing.T) {
	sh, s := slowShell(t)
	_, breaks := servingFleet(t, s)
	caller := testbed.Join(t, s, testbed.Steady)
	caller.Link.DropMessages() // it stays listed, and hears no question
	testbed.StartLoad(t, 1, func() error {
		inst, done, err := caller.Begin(context.Background(), "web")
		done(breaks(inst))
		return err
	})
	sh.prints(`"failing"`, "callers", "web", "--json")

	args := []string{"config", "set", "app", "limit=20", "--steps", "100%", "--bake", "0s"}
	sh.timesOut("no caller of web says how its calls go\naborted the canary", args...)
	sh.untouched()

	steps := sh.start(args...)
	steps.notes("no caller of web says how its calls go")
	caller.Link.Restore()
	steps.ends(0, "wrote revision 1")
}

// lastCallerExits returns a shell for which the only caller of web exits just before its first
// report on a changed limit arrives. Calls under that limit have the given outcome.
func lastCallerExits(t *testing.T, outcome error) shell {
	sh, s := slowShell(t)
	nodes, _ := servingFleet(t, s)
	settingsOf := testbed.Bind[settings](nodes[0], "app")
	before := settingsOf.Get().Limit
	caller := testbed.Join(t, s, rollcall.Options{TTL: time.Minute, KeepOutliers: true})
	testbed.StartLoad(t, 1, func() error {
		_, done, err := caller.Begin(context.Background(), "web")
		if settingsOf.Get().Limit != before {
			done(outcome)
		} else {
			done(nil)
		}
		return err
	})
	sh.prints(`"failing"`, "callers", "web", "--json")

	link := redistest.NewProxy(t, s.Addr)
	link.Intercept(func(f redistest.Frame) {
		if f.IsMessage() && strings.Contains(f.Text, "tallies") && settingsOf.Get().Limit != before {
			assert.NoError(t, caller.Close())
		}
		f.Forward()
	})
	return shell{t: t, url: "redis://" + link.Addr}
}

func TestStepsWithdrawAValueOnWhichTheLastCallerExits(t *testing.T) {
	lastCallerExits(t, rollcall.ErrInternal).start("config", "set", "app", "limit=13", "--steps", "100%", "--bake", "2s").
		ends(exitRejected, "fail clearly more often", "aborted the canary")
}

func TestAStepKeepsTheCallsOfCallersThatHaveExited(t *testing.T) {
	steps := lastCallerExits(t, nil).start("config", "set", "app", "limit=20", "--steps", "100%", "--bake", "2s")
	steps.ends(0, "web: judged by", "wrote revision 1")
	assert.NotContains(t, steps.stderr.String(), "no call")
}
