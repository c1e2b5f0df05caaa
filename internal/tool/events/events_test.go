package events_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/audit"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/events"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const key = "rollcall:{default}:events"

type settings struct {
	Mode string `config:"mode" default:""`
}

func list(t *testing.T, n *testbed.Node, q events.Query) []events.Event {
	all, err := events.List(t.Context(), n.Client, q)
	require.NoError(t, err)
	return all
}

func lines(all []events.Event) (lines []string) {
	for _, e := range all {
		lines = append(lines, fmt.Sprintf("%s, %s: %s", e.Kind, e.Author, e.Text))
	}
	return lines
}

// changeEverything makes one write of each kind that is recorded, as bob unless it has an author.
func changeEverything(t *testing.T, n *testbed.Node) {
	ctx, app := audit.WithAuthor(t.Context(), "bob"), n.Config("app")
	change := func(pairs ...string) rollcall.Change {
		c := rollcall.Change{Set: map[string]string{}, Author: "ann", Comment: "VALUE", Force: true}
		for pair := range slices.Chunk(pairs, 2) {
			c.Set[pair[0]] = pair[1]
		}
		return c
	}
	for _, c := range []rollcall.Change{change("mode", "VALUE", "size", "VALUE"), change("mode", "VALUE", "size", "VALUE 2"), change("mode", "VALUE")} {
		_, err := app.Apply(ctx, c)
		require.NoError(t, err)
	}
	b := testbed.Bind[settings](n, "app")
	canary, err := app.StartCanary(ctx, change("mode", "VALUE 3"), rollcall.Target{Percent: 10})
	require.NoError(t, err)
	require.NoError(t, canary.Retarget(ctx, rollcall.Target{Percent: 50}))
	_, err = canary.Promote(ctx)
	require.NoError(t, err)
	canary, err = app.StartCanary(ctx, change("mode", "VALUE 4"), rollcall.Target{Percent: 10})
	require.NoError(t, err)
	require.NoError(t, canary.Abort(ctx))
	require.NoError(t, b.Close())
	require.NoError(t, app.Delete(ctx, ""))

	routes := n.Config(rollcall.RoutesConfig)
	require.NoError(t, routes.Set(ctx, "pay.retries", "1"))
	require.NoError(t, routes.Set(audit.WithRelease(ctx), "pay.split", "version=VALUE 5%"))
	n.Add("pay", "a")
	for _, draining := range []bool{true, true, false} {
		require.NoError(t, n.SetDraining(ctx, "pay", "a", draining))
	}
}

func TestEveryKindOfChangeIsRecordedOnceWithoutValues(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := testbed.Join(t, s, testbed.Steady)
		assert.Empty(t, list(t, n, events.Query{}))
		changeEverything(t, n)
		all := list(t, n, events.Query{})
		require.Equal(t, []string{
			"config, ann: changed app (revision 1): mode, size",
			"config, ann: changed app (revision 2): size",
			"canary, ann: started a canary of app: mode",
			"canary, bob: retargeted the canary of app: mode",
			"canary, bob: promoted the canary of app (revision 3): mode",
			"canary, ann: started a canary of app: mode",
			"canary, bob: aborted the canary of app: mode",
			"config, bob: deleted app: mode, size",
			"route, bob: changed rollcall.routes (revision 1): pay.retries",
			"release, bob: changed rollcall.routes (revision 2): pay.split",
			"drain, bob: drained pay instance a",
			"drain, bob: undrained pay instance a",
		}, lines(all))
		assert.NotContains(t, fmt.Sprint(s.Admin.HGetAll(t.Context(), key).Val()), "VALUE")
		assert.Equal(t, all[10:], list(t, n, events.Query{Limit: 2}))
		assert.Equal(t, all[8:], list(t, n, events.Query{Since: all[8].Time}))
	})
}

func TestAWriteThatIsSentTwiceIsRecordedOnce(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := testbed.Join(t, s, testbed.EventsOnly)
		n.Set("app", "mode", "first") // so that Redis has the script
		n.Link.Intercept(func(f redistest.Frame) {
			if f.IsScript("second") {
				f.Replay(t, s)
			}
			f.Forward()
		})
		n.Set("app", "mode", "second")
		assert.Len(t, list(t, n, events.Query{}), 2)
	})
}

func TestARecordOfTheWrongTypeMakesNoWriteFail(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		s.Do("SET", key, "another program's")
		n := testbed.Join(t, s, testbed.Steady)
		changeEverything(t, n)
		_, err := events.List(t.Context(), n.Client, events.Query{})
		require.ErrorContains(t, err, "WRONGTYPE")
		assert.ErrorContains(t, (&events.Follower{Client: n.Client}).Run(t.Context()), "WRONGTYPE")
	})
}

func TestAUserWhoMayNotRecordCanStillWrite(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t, "user writer on >PASSWORD ~* &* +@all -hincrby")
	changeEverything(t, testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr, Username: "writer", Password: "PASSWORD"}), testbed.Steady))
	assert.NotContains(t, s.Keys(), key)
}

func TestWhatAFullRedisAdmitsIsRecorded(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	n := testbed.Join(t, s, testbed.Steady)
	n.Add("pay", "a")
	n.Set("app", "mode", "a long value")
	s.Do("CONFIG", "SET", "maxmemory", "1")
	n.Set("app", "mode", "short")
	require.NoError(t, n.SetDraining(t.Context(), "pay", "a", true))
	assert.Len(t, list(t, n, events.Query{}), 3)
}

func TestAnEntryIsSmallWhateverTheChange(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := testbed.Join(t, s, testbed.EventsOnly)
		change := rollcall.Change{Set: map[string]string{}, Author: strings.Repeat("支", 1000)}
		for i := range 1000 {
			change.Set[fmt.Sprintf("key-%03d", i)] = ""
		}
		_, err := n.Config("app").Apply(t.Context(), change)
		require.NoError(t, err)
		e := list(t, n, events.Query{})[0]
		assert.Equal(t, 1000, len(e.Keys)+e.MoreKeys)
		assert.Regexp(t, `: key-000, .*key-009 and 990 more$`, e.Text)
		assert.Less(t, len(s.Admin.HGet(t.Context(), key, "1").Val()), 3000)
	})
}

// A following is a Follower that runs beside its test.
type following struct {
	*testbed.Node
	events chan events.Event
	notes  chan string
}

// follow returns once the follower has given the first recorded event.
func follow(t *testing.T, s *redistest.Server) following {
	f := following{testbed.Join(t, s, testbed.Steady), make(chan events.Event, 2*store.ChangesKept), make(chan string, 100)}
	f.Set("app", "first", "")
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(t, (&events.Follower{
			Client: f.Client, Since: time.Unix(1, 0),
			Event: func(e events.Event) error { f.events <- e; return nil },
			Note:  func(text string) { f.notes <- text },
		}).Run(ctx))
	})
	t.Cleanup(func() { stop(); running.Wait() })
	f.gets(t, "first")
	return f
}

func (f following) gets(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		require.Contains(t, testbed.Receive(t, f.events).Text, text)
	}
}

// outage cuts the follower off while something happens.
func (f following) outage(t *testing.T, meanwhile func()) {
	f.Link.Cut()
	require.Contains(t, testbed.Receive(t, f.notes), "cannot reach Redis")
	meanwhile()
	f.Link.Restore()
	require.Equal(t, "Redis is back", testbed.Receive(t, f.notes))
}

func TestFollowingGoesOnThroughAnOutage(t *testing.T) {
	testbed.Slow(t)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		f, writer := follow(t, s), testbed.Join(t, s, testbed.EventsOnly)
		f.outage(t, func() { writer.Set("app", "second", "") })
		writer.Set("app", "third", "")
		f.gets(t, "second", "third")
	})
}

func TestFollowingSaysThatRedisHasLostTheRecord(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	f, writer := follow(t, s), testbed.Join(t, s, testbed.EventsOnly)
	s.Do("SAVE")
	writer.Set("app", "second", "")
	f.gets(t, "second")
	f.outage(t, func() {
		s.Restart()
		writer.Set("app", "same number", "")
	})
	f.gets(t, "may have missed", "same number")

	s.Do("FLUSHALL")
	f.gets(t, "may have missed")
	writer.Set("app", "after the flush", "")
	f.gets(t, "after the flush")
}

func TestTheRecordIsBoundedAndFollowingCountsWhatItMissed(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	f, writer := follow(t, s), testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr}), testbed.EventsOnly)
	f.outage(t, func() {
		for i := range store.ChangesKept + 5 {
			writer.Set("app", "mode", fmt.Sprint(i))
		}
	})
	f.gets(t, "missed 5 changes", "(revision 7)")
	assert.Len(t, list(t, writer, events.Query{}), store.ChangesKept)
	assert.EqualValues(t, store.ChangesKept+1, s.Admin.HLen(t.Context(), key).Val())
}
