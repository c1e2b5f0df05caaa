package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// bindings are those of a fleet, one in each process.
type bindings []*rollcall.Binding[settings]

// newFleet starts four processes that bind app: web-0 and web-1 in zone a, the others in zone b.
func newFleet(t *testing.T, s *redistest.Server) (nodes []*testbed.Node, all bindings) {
	for i, zone := range []string{"a", "a", "b", "b"} {
		n := process(t, s, fmt.Sprint("web-", i), "zone", zone)
		nodes, all = append(nodes, n), append(all, testbed.Bind[settings](n, "app"))
	}
	return nodes, all
}

// with returns the indexes of those that have this limit.
func (all bindings) with(limit int64) (indexes []int) {
	for i, b := range all {
		if b.Get().Limit == limit {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// on calls fn in each binding that takes this limit.
func (all bindings) on(t *testing.T, limit int64, fn func(i int) error) {
	for i, b := range all {
		_, err := b.Observe(func(now *settings) error {
			if now.Limit == limit {
				return fn(i)
			}
			return nil
		})
		require.NoError(t, err)
	}
}

// untouched asserts that no canary runs and no revision was written.
func (sh shell) untouched() {
	sh.t.Helper()
	assert.Equal(sh.t, "null\n[]\n", sh.ok("config", "canary", "app", "--json")+sh.ok("config", "history", "app", "--json"))
}

func TestACanaryIsStartedWidenedAndPromoted(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		_, all := newFleet(t, s)
		sh.fails(0, "1 of 4 processes have the canary", "config", "set", "app", "limit=20", "--canary", "10%", "--wait", "-m", "why", "--author", "ops")
		first := all.with(20)
		require.Len(t, first, 1)
		sh.fails(exitFailure, "a canary is running already", "config", "set", "app", "note=x", "--canary", "10%")
		assert.Regexp(t, `^target +10%\nstarted +\S+Z by ops\ncomment +why\nchange +limit +\(not set\) +-> +20\nin effect +1 of 4 processes: web-\d\n$`, sh.ok("config", "canary", "app"))
		assert.Regexp(t, `\nlimit +10 +not set .* 20, by the canary on 10%\n`, sh.ok("config", "get", "app"))
		assert.Equal(t, 1, strings.Count(sh.ok("config", "status", "app"), "has the canary"))

		assert.Contains(t, sh.ok("config", "canary", "app", "--to", "50%", "--wait"), "2 of 4 processes")
		assert.Subset(t, all.with(20), first)
		assert.Equal(t, "limit  (not set)  ->  20\n", sh.ok("config", "promote", "app", "--wait"))
		assert.Len(t, all.with(20), 4)
		assert.Regexp(t, `\n1 +\S+ +ops, promoted by \S+ +limit = 20 +why\n$`, sh.ok("config", "history", "app"))
		for _, line := range []string{"promote app", "abort app", "canary app --to 50%"} {
			sh.fails(exitFailure, "has no canary", strings.Fields("config "+line)...)
		}
	})
}

func TestACanaryWhoseTargetHasJustDiedIsNotPromoted(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		testbed.Bind[settings](process(t, s, "other"), "app")
		victim := process(t, s, "victim", "zone", "b")
		testbed.Bind[settings](victim, "app")
		sh.ok("config", "set", "app", "limit=13", "--canary", "zone=b", "--wait")
		victim.Crash()
		r := sh.fails(exitRejected, "may have crashed", "config", "promote", "app")
		assert.Contains(t, r.stderr, "victim")
		assert.Equal(t, "[]\n", sh.ok("config", "history", "app", "--json"))
		sh.fails(0, "wrote revision 1", "config", "promote", "app", "--force")
	})
}

func TestATargetThatMissesOneQuestionIsNotTakenForDead(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		nodes, _ := newFleet(t, s)
		sh.ok("config", "set", "app", "limit=13", "--canary", "100%", "--wait")
		var questions [2]atomic.Int32
		for i, missed := range []int32{1, 2} {
			nodes[i].Link.Intercept(func(f redistest.Frame) {
				isQuestion := f.IsMessage() && strings.Contains(f.Text, "question:app")
				if !isQuestion || questions[i].Add(1) != missed {
					f.Forward()
				}
			})
		}
		sh.fails(0, "wrote revision 1", "config", "promote", "app")
		assert.Equal(t, []int32{2, 2}, []int32{questions[0].Load(), questions[1].Load()})
	})
}

func TestPromoteNamesATargetWhoseStatusHasLapsed(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		alive, victim := process(t, s, "alive"), testbed.Join(t, s, mortal)
		testbed.Bind[settings](alive, "app")
		testbed.Bind[settings](victim, "app")
		sh.ok("config", "set", "app", "limit=13", "--canary", "100%", "--wait")
		victim.Crash()
		redistest.Until(t, "its status lapses", func() bool {
			statuses, err := alive.Config("app").Status(t.Context())
			return err == nil && len(statuses) == 1
		})
		r := sh.fails(0, "stopped reporting while they had the canary", "config", "promote", "app")
		assert.NotContains(t, r.stderr, "alive")
		assert.Contains(t, r.stderr, "wrote revision 1")
	})
}

func TestADryRunOfACanaryFailsWhileAnotherRuns(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		newFleet(t, s)
		sh.fails(0, "dry run", "config", "set", "app", "limit=20", "--canary", "10%", "--dry-run")
		sh.untouched()
		sh.ok("config", "set", "app", "limit=20", "--canary", "10%")
		for _, flag := range []string{"--canary", "--steps"} {
			sh.fails(exitFailure, "a canary is running already", "config", "set", "app", "note=x", flag, "10%", "--dry-run")
		}
		sh.fails(0, "dry run", "config", "set", "app", "note=x", "--dry-run")
	})
}

func TestProcessesThatRefuseAlikeShareALine(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		newFleet(t, s)
		r := sh.fails(exitRejected, "nothing was written", "config", "set", "app", "limit=-1")
		assert.Regexp(t, `rejected by:\n  web-0 \(\S+\) and 3 more: in Validate: limit is negative\nnothing`, r.stderr)
	})
}

func TestACanaryByLabelsIsAborted(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		_, all := newFleet(t, s)
		sh.ok("config", "set", "app", "limit=20", "--canary", "zone=b", "--wait")
		assert.Equal(t, []int{2, 3}, all.with(20))
		sh.ok("config", "abort", "app")
		redistest.Until(t, "none has it", func() bool { return len(all.with(20)) == 0 })

		all.on(t, 13, func(int) error { return errors.New("unlucky") })
		r := sh.fails(exitRejected, "aborted the canary", "config", "set", "app", "limit=13", "--canary", "zone=b", "--rollback-on-reject")
		assert.Contains(t, r.stderr, "unlucky")
		sh.fails(exitFailure, "matches no", "config", "set", "app", "limit=20", "--canary", "zone=c")
		for _, flags := range [][]string{
			{"--canary", ""}, {"--canary", "10"}, {"--steps", ""}, {"--steps", "25%,1%"}, {"--bake", "1s"}, {"--min-calls", "5"}, {"--min-calls", "-1", "--steps", "1%"}, {"--steps", "1%", "--canary", "5%"},
		} {
			sh.fails(exitUsage, flags[0], append([]string{"config", "set", "app", "limit=20"}, flags...)...)
		}
		sh.untouched()
	})
}

func TestOnlyAWriteToOneOfItsKeysEndsACanary(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		newFleet(t, s)
		sh.ok("config", "set", "app", "note=old")
		sh.with(`{"note": "old", "limit": 20}`).ok("config", "import", "app", "-", "--canary", "zone=b")
		assert.NotContains(t, sh.run("config", "set", "app", "note=new").stderr, "canary")
		sh.fails(0, "would end", "config", "set", "app", "limit=30", "--dry-run")
		assert.Contains(t, sh.ok("config", "canary", "app"), "->  20")
		sh.fails(0, "has ended the canary", "config", "set", "app", "limit=30")
		assert.Equal(t, "no canary is running\n", sh.ok("config", "canary", "app"))
	})
}

func TestOverridesAreShown(t *testing.T) {
	t.Setenv("OVERRIDDEN_LIMIT", "7")
	s := redistest.Mini(t)
	sh := shell{t: t, url: "redis://" + s.Addr}
	_, err := rollcall.BindWith[settings](t.Context(), process(t, s, "web").Config("app"), rollcall.BindOptions{EnvPrefix: "OVERRIDDEN_"})
	require.NoError(t, err)
	assert.Regexp(t, `\nlimit .* overridden by the environment of web\n`, sh.prints("overridden", "config", "get", "app"))
	assert.Contains(t, sh.ok("config", "status", "app"), "its environment overrides limit")
	testbed.Bind[settings](process(t, s, "plain"), "app")
	sh.fails(0, "warning from web: ", "config", "set", "app", "limit=8")
}

func TestStepsRollAGoodChangeOut(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		_, all := newFleet(t, s)
		r := sh.run("config", "set", "app", "limit=20", "--steps", "1%, 75%", "--bake", "1ms")
		assert.Equal(t, result{0, "limit  (not set)  ->  20\n", r.stderr}, r)
		assert.Regexp(t, `step 1 of 2, 1%: 1 of 4 .*\nwarning: no call to them was seen.*\nstep 2 of 2, 75%: 3 of 4 .*\n.*\nwrote revision 1\n`, r.stderr)
		assert.Len(t, all.with(20), 4)
		sh.fails(0, "no change", "config", "set", "app", "limit=20", "--steps", "1%")
	})
}

func TestStepsStopAtATargetThatRefuses(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		_, all := newFleet(t, s)
		var reached atomic.Int32
		all.on(t, 13, func(int) error { return map[bool]error{true: errors.New("unlucky")}[reached.Add(1) > 1] })
		sh.start("config", "set", "app", "limit=13", "--steps", "1%,50%,100%", "--bake", "0s").ends(exitRejected, "step 1", "unlucky", "aborted the canary")
		sh.untouched()
	})
}

func TestStepsStopAtATargetThatDies(t *testing.T) {
	testbed.Slow(t)
	// With the short bake, the target is still listed when it ends.
	for _, bake := range []string{"1h", "1s"} {
		t.Run(bake, func(t *testing.T) {
			onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
				newFleet(t, s)
				victim := testbed.Join(t, s, mortal)
				testbed.Bind[settings](victim, "app")
				steps := sh.start("config", "set", "app", "limit=13", "--steps", "100%", "--bake", bake)
				steps.notes("step 1")
				victim.Crash()
				steps.ends(exitRejected, "may have crashed", "aborted the canary")
				sh.untouched()
			})
		})
	}
}

func TestStepsBearOneOrderlyStopButNotThatOfHalfTheTargets(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		nodes, _ := newFleet(t, s)
		steps := sh.start("config", "set", "app", "limit=13", "--canary", "zone=b", "--steps", "100%", "--bake", "1h", "--timeout", "3s")
		steps.notes("2 of 4 processes")
		require.NoError(t, errors.Join(nodes[2].Close(), nodes[3].Close()))
		steps.ends(exitRejected, "targets have stopped", "aborted the canary")
		sh.untouched()

		nodes, _ = newFleet(t, s)
		steps = sh.start("config", "set", "app", "limit=13", "--steps", "100%", "--bake", "2s")
		steps.notes("step 1")
		require.NoError(t, nodes[0].Close())
		steps.ends(0, "wrote revision 1")
	})
}

// serveAndCall gives each node an instance of web, which answers 500 while it fails, and keeps them called.
func serveAndCall(t *testing.T, s *redistest.Server, nodes []*testbed.Node, fails func(i int) bool) {
	for i, n := range nodes {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if fails(i) {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}))
		t.Cleanup(server.Close)
		n.Must(rollcall.Instance{Service: "web", Addr: server.Listener.Addr().String()})
	}
	client := &http.Client{Transport: process(t, s, "gateway").Transport(nil)}
	testbed.StartLoad(t, 1, func() error {
		response, err := client.Get("http://web/")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}

func TestAValueThatMakesTheServiceAnswer500ReachesOneProcess(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		nodes, all := newFleet(t, s)
		var reached atomic.Int32
		all.on(t, 13, func(int) error { reached.Add(1); return nil })
		serveAndCall(t, s, nodes, func(i int) bool { return all[i].Get().Limit == 13 })

		sh.start("config", "set", "app", "limit=13", "--steps", "1%,50%", "--bake", "1h").ends(exitRejected, "do worse", "web: ", "judged by", "aborted the canary")
		assert.EqualValues(t, 1, reached.Load())
		redistest.Until(t, "none has it", func() bool { return len(all.with(13)) == 0 })
		sh.untouched()
	})
}

func TestStepsWaitForATargetThatWasAsideBeforeThem(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		nodes, _ := newFleet(t, s)
		var sick atomic.Bool
		sick.Store(true)
		serveAndCall(t, s, nodes, func(i int) bool { return i == 0 && sick.Load() })
		sh.prints("SET ASIDE BY", "instances", "web")
		redistest.Until(t, "the target's own record tells of its instance", func() bool {
			processes, err := nodes[0].Processes(t.Context())
			return err == nil && slices.ContainsFunc(processes, func(p rollcall.Process) bool { return p.Labels["host"] == "web-0" && len(p.Serves) > 0 })
		})
		args := []string{"config", "set", "app", "limit=20", "--canary", "host=web-0", "--steps", "100%", "--bake", "0s"}

		assert.Contains(t, sh.timesOut("aside since before it", args...).stderr, "aborted the canary")
		sh.untouched()
		steps := sh.start(args...)
		steps.notes("waiting")
		sick.Store(false)
		steps.ends(0, "wrote revision 1")
	})
}

func TestStepsEndWhenSomeoneWritesOneOfTheirKeys(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		nodes, _ := newFleet(t, s)
		steps := sh.start("config", "set", "app", "limit=13", "--steps", "1%", "--bake", "1h")
		steps.notes("step 1")
		nodes[0].Set("app", "limit", "14")
		steps.ends(exitFailure, "the canary has ended")
		assert.JSONEq(t, `{"limit": "14"}`, sh.ok("config", "export", "app"))
	})
}

func TestASignalAbortsSteps(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[settings](n, "app")
		for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
			var stderr testbed.Buffer
			cmd := exec.CommandContext(t.Context(), os.Args[0], "--redis", sh.url, "config", "set", "app", "limit=13", "--steps", "1%", "--bake", "1h")
			cmd.Env, cmd.Stderr = []string{"ROLLCALL_TEST_AS_COMMAND=1"}, &stderr
			require.NoError(t, cmd.Start())
			redistest.Until(t, "the first step", func() bool { return stderr.Count("step 1") > 0 })
			require.NoError(t, cmd.Process.Signal(signal))
			assert.ErrorContains(t, cmd.Wait(), "exit status 1")
			assert.Contains(t, stderr.String(), "interrupted\naborted the canary")
			sh.untouched()
		}
	})
}
