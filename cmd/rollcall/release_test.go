package main

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// deploy registers an instance of service for each of the versions.
func deploy(n *testbed.Node, service string, versions ...string) {
	for i, version := range versions {
		n.Must(rollcall.Instance{Service: service, ID: fmt.Sprint(version, "-", i), Addr: "127.0.0.1:1", Metadata: map[string]string{"version": version}})
	}
}

func allWell(rollcall.Instance) error { return nil }

// splits returns the values that a service's split has had, oldest first.
func splits(t *testing.T, n *testbed.Node, service string) (values []string) {
	history, err := n.Config(rollcall.RoutesConfig).History(t.Context())
	require.NoError(t, err)
	for _, revision := range slices.Backward(history) {
		if value, set := revision.Set[service+".split"]; set || slices.Contains(revision.Deleted, service+".split") {
			values = append(values, value)
		}
	}
	return values
}

func TestGoodBuildsOfTwoServicesAreReleasedSideBySide(t *testing.T) {
	sh, s := slowShell(t)
	n := process(t, s, "web")
	deploy(n, "pay", "v1", "v1")
	deploy(n, "mail", "v1", "v2", "v3")
	n.Set(rollcall.RoutesConfig, "mail.split", "version=v1 20%, version=v2 80%")
	keepCalling(t, s, rollcall.Options{}, "pay", allWell)
	keepCalling(t, s, rollcall.Options{}, "mail", allWell)

	pay := sh.start("release", "pay", "version = v2", "--steps", "25%,50%", "--bake", "0s", "--min-calls", "5")
	mail := sh.start("release", "mail", "version=v3", "--steps", "50%,100%", "--bake", "0s", "--min-calls", "5", "--json")
	pay.notes(`no instance of "pay" with version=v2 is listed`)
	deploy(n, "pay", "v2")

	pay.ends(0, "step 2 of 2: a share of 50% for version=v2, on 1 of 3 instances", "pay: judged by")
	assert.Equal(t, "released version=v2; the split of pay is now off\n", pay.stdout.String())
	assert.Equal(t, []string{"version=v2 0%", "version=v2 25%", "version=v2 50%", ""}, splits(t, n, "pay"))
	mail.ends(0)
	assert.Contains(t, mail.stdout.String(), `{"service":"mail","match":"version=v3","split":"version=v3 100%","steps":[{"calls":`)
	assert.Equal(t, []string{
		"version=v1 20%, version=v2 80%", "version=v1 20%, version=v2 80%, version=v3 0%", "version=v1 10%, version=v2 40%, version=v3 50%",
		"version=v1 0%, version=v2 0%, version=v3 100%", "version=v3 100%",
	}, splits(t, n, "mail"))
}

// releasing starts the release of v2 beside v1, with a caller, and returns when the first step has begun.
func releasing(t *testing.T, v2 func() error, flags ...string) (*job, *testbed.Node, *testbed.Load) {
	sh, s := slowShell(t)
	n := process(t, s, "web")
	deploy(n, "pay", "v1", "v1", "v2")
	n.Set(rollcall.RoutesConfig, "pay.split", "version=v1 100%")
	load := keepCalling(t, s, rollcall.Options{}, "pay", func(inst rollcall.Instance) error {
		if strings.HasPrefix(inst.ID, "v2") {
			return v2()
		}
		return nil
	})
	release := sh.start(append([]string{"release", "pay", "version=v2", "--steps", "25%,50%"}, flags...)...)
	release.notes("step 1")
	return release, n, load
}

var withdrawn = []string{"version=v1 100%", "version=v1 100%, version=v2 0%", "version=v1 75%, version=v2 25%", "version=v1 100%, version=v2 0%"}

func TestABadBuildIsWithdrawnBeforeItsBakeEnds(t *testing.T) {
	var calls atomic.Int32
	release, n, _ := releasing(t, func() error { return []error{rollcall.ErrInternal, nil, nil, nil}[calls.Add(1)%4] }, "--bake", "1h")
	release.ends(exitRejected, "do worse", "judged by", "withdrew version=v2: its share is 0%")
	assert.Equal(t, withdrawn, splits(t, n, "pay"))
}

func TestAnInterruptWithdrawsARelease(t *testing.T) {
	release, n, _ := releasing(t, func() error { return nil }, "--bake", "1h")
	release.interrupt()
	release.ends(exitFailure, "interrupted\nwithdrew")
	assert.Equal(t, withdrawn, splits(t, n, "pay"))
}

func TestAReleaseWhoseTrafficStopsNeitherPassesNorIsCalledFaulty(t *testing.T) {
	release, n, load := releasing(t, func() error { return nil }, "--bake", "6s", "--min-calls", "1", "--timeout", "6s")
	load.Run(200)
	load.Stop()
	release.ends(exitFailure, "too few calls to judge by", "withdrew")
	assert.Equal(t, withdrawn[3], splits(t, n, "pay")[len(splits(t, n, "pay"))-1])
}

func TestAReleaseWithoutTrafficNeitherPassesNorIsCalledFaulty(t *testing.T) {
	sh, s := slowShell(t)
	deploy(process(t, s, "web"), "pay", "v1", "v2")
	sh.timesOut("got 0 of the 100 that a step needs\nwithdrew", "release", "pay", "version=v2", "--bake", "0s")
}

func TestSomeoneElsesWriteToTheSplitEndsARelease(t *testing.T) {
	release, n, _ := releasing(t, func() error { return nil }, "--bake", "1h")
	n.Set(rollcall.RoutesConfig, "pay.timeout", "1s")
	n.Set(rollcall.RoutesConfig, "pay.split", "version=v2 7%")
	release.ends(exitFailure, `someone else has written the split, which ends the release; it is now "version=v2 7%"`)
	assert.Equal(t, append(withdrawn[:3:3], "version=v2 7%"), splits(t, n, "pay"))
}

func TestAReleaseThatCannotBeginWritesNothing(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	sh, n := shell{t: t, url: "redis://" + s.Addr}, process(t, s, "web")
	deploy(n, "pay", "v2")
	sh.fails(exitFailure, "no serving instance without version=v2", "release", "pay", "version=v2")
	sh.fails(exitFailure, `service "pey" has no instance; check its name`, "release", "pey", "version=v2")
	sh.fails(exitUsage, "is not KEY=VALUE", "release", "pay", "v2")
	sh.fails(exitUsage, "does not fit", "release", "*", "version=v2")
	sh.fails(exitUsage, "must be wider", "release", "pay", "version=v3", "--steps", "5%,1%")
	assert.Empty(t, splits(t, n, "pay"))
}
