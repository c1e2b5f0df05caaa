package rollcall_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// listedProcess waits until the process with that label "name" is listed as wanted.
func listedProcess(t *testing.T, operator *testbed.Node, name string, wanted func(rollcall.Process) bool) (found rollcall.Process) {
	t.Helper()
	until(t, name+" is listed", func() bool {
		processes, err := operator.Processes(t.Context())
		require.NoError(t, err)
		return slices.ContainsFunc(processes, func(p rollcall.Process) bool {
			found = p
			return p.Labels["name"] == name && wanted(p)
		})
	})
	return found
}

func named(name string, opts rollcall.Options) rollcall.Options {
	opts.Labels = map[string]string{"name": name}
	return opts
}

func processCount(t *testing.T, operator *testbed.Node) int {
	processes, err := operator.Processes(t.Context())
	require.NoError(t, err)
	return len(processes)
}

func TestProcessesSayWhatTheyServeCallAndSetAside(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, began := join(t, s, eventsOnly), time.Now().Truncate(time.Second)
		provider, caller := join(t, s, named("provider", eventsOnly)), join(t, s, named("caller", eventsOnly))
		provider.Add("pay", "b")
		provider.Add("pay", "a")
		mail := provider.Add("mail", "a")
		require.NoError(t, mail.Unregister())
		p := listedProcess(t, operator, "provider", func(p rollcall.Process) bool { return len(p.Serves["pay"]) == 2 && len(p.Serves) == 1 })
		assert.Equal(t, []string{"a", "b"}, p.Serves["pay"])
		host, _ := os.Hostname()
		assert.Equal(t, host, p.Labels["host"])
		assert.WithinRange(t, p.Started, began, time.Now())

		operator.Sees("pay", "a", "b")
		caller.Sees("mail")
		require.ErrorIs(t, errOf(caller.Pick(t.Context(), "absent")), rollcall.ErrNoInstances)
		inst, done, err := caller.Begin(t.Context(), "pay")
		require.NoError(t, err)
		done(rollcall.ErrUnreachable)
		p = listedProcess(t, operator, "caller", func(p rollcall.Process) bool { return len(p.Aside) == 1 && slices.Contains(p.Calls, "pay") })
		assert.Equal(t, []string{"absent", "pay"}, p.Calls, "not one that was only listed")
		assert.Equal(t, "pay "+inst.ID, p.Aside[0].Service+" "+p.Aside[0].ID)
		assert.NotEmpty(t, p.Aside[0].Reason)
		assert.Equal(t, 2, processCount(t, operator), "one that only looks is not listed")

		require.NoError(t, provider.Close())
		assert.Equal(t, 1, processCount(t, operator))
	})
}

func TestAProcessReturnsAfterAWipeAndLapsesWhenItDies(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, named("bound", brief))
		testbed.Bind[settings](n, "app")
		anyway := func(rollcall.Process) bool { return true }
		before := listedProcess(t, operator, "bound", anyway)
		s.Do("FLUSHALL")
		assert.Equal(t, before, listedProcess(t, operator, "bound", anyway))

		n.Crash()
		until(t, "it has lapsed", func() bool { return processCount(t, operator) == 0 })
		join(t, s, named("next", eventsOnly)).Add("pay", "a")
		listedProcess(t, operator, "next", anyway)
		assert.EqualValues(t, 2, s.Do("HLEN", key("processes")).Val(), "a newcomer clears the dead away")
	})
}

func TestAProcessRecordIsBounded(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	n := join(t, s, named("many", eventsOnly))
	for i := range 400 {
		n.Add("pay", fmt.Sprintf("%0255d", i))
	}
	n.Add("zoo", "last")
	p := listedProcess(t, n, "many", func(p rollcall.Process) bool { return p.Serves["zoo"] != nil })
	assert.NotEmpty(t, p.Serves["pay"])
	assert.LessOrEqual(t, s.Do("HSTRLEN", key("processes"), "p:"+p.ID).Val(), int64(64<<10))
}

func TestBadLabelsAndWarmUpsAreRefused(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClient(&redis.Options{})
	defer func() { _ = rdb.Close() }()
	for cause, opts := range map[string]rollcall.Options{
		"label is empty":    {Labels: map[string]string{"": "b"}},
		"control character": {Labels: map[string]string{"zone\n": "b"}},
		"not UTF-8":         {Labels: map[string]string{"zone": "\xff"}},
		"4 KiB":             {Labels: map[string]string{"zone": strings.Repeat("b", 4097)}},
		"negative":          {WarmUp: -time.Second},
	} {
		_, err := rollcall.New(rdb, opts)
		require.ErrorIs(t, err, rollcall.ErrInvalid)
		assert.ErrorContains(t, err, cause)
	}
}
