package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// routedFleet has "pay" served by one instance of version v1 and nine of v2.
func routedFleet(t *testing.T) (shell, *testbed.Node) {
	t.Parallel()
	s := redistest.Mini(t)
	n := testbed.Join(t, s, testbed.Steady)
	for _, id := range "0123456789" {
		version := map[bool]string{true: "v1", false: "v2"}[id == '0']
		n.Must(rollcall.Instance{Service: "pay", ID: string(id), Addr: "127.0.0.1:1", Metadata: map[string]string{"version": version}})
	}
	return shell{t: t, url: "redis://" + s.Addr}, n
}

func inOneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestRouteSetsAndShowsWhatEachSideReallyGets(t *testing.T) {
	sh, n := routedFleet(t)
	n.Must(rollcall.Instance{Service: "pay", ID: "branch", Addr: "127.0.0.1:1", Lane: "ann"})
	_, err := n.Pick(t.Context(), "pay")
	require.NoError(t, err)
	redistest.Until(t, "the caller is listed", func() bool { return strings.Contains(sh.ok("callers", "pay", "--json"), "host") })

	sh.ok("route", "*", "timeout=2 S", "near=zone")
	r := sh.fails(0, "1 of 1 processes have revision 2",
		"route", "pay", "split=version=v2", "5", "%,", "version=v3", "1%", "Balancer=LeastLatency", "--wait")
	assert.NotContains(t, r.stderr, "check")
	r = sh.run("route", "pay")
	assert.Equal(t, "SETTING VALUE FROM split version=v2 5%, version=v3 1% pay near zone * balancer least-latency pay timeout 2s * "+
		"SIDE INSTANCES ASKED GETS version=v2 9 5% 60% version=v3 0 1% 0% the others 1 94% 40% LANE INSTANCES ann 1", inOneLine(r.stdout))
	for _, problem := range []string{"4 times their share by weight", "no such instance serves", "without lanes=on", "no instance has the Metadata", "lack the Label"} {
		assert.Contains(t, r.stderr, problem)
	}
	assert.Contains(t, sh.ok("route", "pay", "--json"), `{"match":"version=v2","asked":5,"gets":60,"instances":9}`)

	sh.ok("route", "pay", "--unset", "split", "near=off")
	assert.Equal(t, "SERVICE SETTING VALUE * near zone * timeout 2s pay near off pay balancer least-latency", inOneLine(sh.ok("route")))
	sh.fails(0, `did you mean "pay"?`, "route", "pya", "retries=1")
}

func TestRouteCountsAnInstanceThatIsSetAside(t *testing.T) {
	sh, n := routedFleet(t)
	n.Set(rollcall.RoutesConfig, "pay.split", "version=v1 10%")
	redistest.Until(t, "the only instance of v1 is called", func() bool {
		inst, done, err := n.Begin(t.Context(), "pay")
		if inst.ID == "0" {
			err = rollcall.ErrUnreachable
		}
		done(err)
		return inst.ID == "0"
	})
	sh.prints("unreachable", "instances", "pay")
	r := sh.fails(0, "but callers have set aside every such instance", "route", "pay")
	assert.Contains(t, inOneLine(r.stdout), "version=v1 1 (1 set aside) 10% 0% the others 9 90% 100%")
	assert.Contains(t, sh.ok("route", "pay", "--json"), `"instances":1,"aside":1}`)
}

func TestRouteRefusesAMistakeAndWritesNothing(t *testing.T) {
	sh, _ := routedFleet(t)
	sh.fails(exitFailure, `did you mean "timeout"?`, "route", "pay", "retries=1", "timout=2s")
	sh.fails(exitFailure, `did you mean "retries"?`, "route", "pay", "split=version=v2 5%", "retrys=1")
	sh.fails(exitFailure, "write 2s or 2ms", "route", "pay", "retries=1", "timeout=2")
	sh.fails(exitFailure, "has no share", "config", "set", rollcall.RoutesConfig, "pay.split=version=v2", "--dry-run")
	sh.fails(exitUsage, "given twice", "route", "pay", "hedge=auto", "Hedge=1s")
	sh.fails(exitUsage, "name the service first", "route", "pay.timeout=2s")
	sh.fails(exitUsage, "put quotes around *", "route", "a.txt", "b.txt", "timeout=2s")
	sh.fails(exitUsage, "is set as timeout=2s", "route", "pay", "--timeout", "2s")
	assert.Equal(t, "[]\n", sh.ok("route", "--json"))
}

func TestAFileInGitLeavesASplitAloneUnlessItNamesIt(t *testing.T) {
	sh, n := routedFleet(t)
	file := sh.with("'*':\n  timeout: 2 s\npay:\n  Try_Timeout: 300ms\n  lanes: on\n  balancer: Least-Latency\n")
	fromFile := func(command string, flags ...string) []string {
		return append([]string{"config", command, rollcall.RoutesConfig, "-", "--format", "yaml"}, flags...)
	}
	n.Set(rollcall.RoutesConfig, "pay.split", "version=v2 50%", "pay.hedge", "auto", "pay.balancer", "LeastLatency")
	n.Set(rollcall.RoutesConfig, "pay.split", "version=v2 0%")
	file.ok(fromFile("import", "--prune")...)
	file.ok(fromFile("diff")...)
	assert.Equal(t, "SERVICE SETTING VALUE * timeout 2s pay lanes on pay split version=v2 0% pay balancer least-latency pay try-timeout 300ms",
		inOneLine(sh.ok("route")))

	sh.fails(0, "leaves splits as they are", "config", "rollback", rollcall.RoutesConfig, "1")
	assert.Contains(t, sh.ok("route"), "version=v2 0%")
	assert.Contains(t, sh.ok("config", "get", rollcall.RoutesConfig, "--revision", "1"), "version=v2 50%", "the past is shown as it was")

	named := sh.with("pay:\n  split:\n    - version=v2 5 %\n    - version=v3 0%\n")
	named.fails(exitDrift, "differs", fromFile("diff")...)
	named.ok(fromFile("import")...)
	assert.Contains(t, sh.ok("route"), "version=v2 5%, version=v3 0%")
}

func TestACallerThatRefusesARevisionOfTheRoutesIsNotCountedAsHavingIt(t *testing.T) {
	sh, n := routedFleet(t)
	_, err := n.Pick(t.Context(), "pay")
	require.NoError(t, err)
	redistest.Until(t, "the caller is listed", func() bool { return strings.Contains(sh.ok("callers", "pay", "--json"), "host") })

	r := sh.fails(exitRejected, "is not a duration", "config", "set", rollcall.RoutesConfig, "pay.timeout=soon", "--force", "--wait")
	assert.Contains(t, r.stderr, "0 of 1 processes have")
	assert.NotContains(t, r.stderr, "1 of 1 processes have")
}
