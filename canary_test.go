package rollcall_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

var (
	zoneB    = rollcall.Target{Labels: map[string]string{"zone": "b"}}
	everyone = rollcall.Target{Percent: 100}
)

func inZone(zone string, opts rollcall.Options) rollcall.Options {
	opts.Labels = map[string]string{"zone": zone}
	return opts
}

// setting returns a change of keys and values in turn.
func setting(pairs ...string) rollcall.Change {
	change := rollcall.Change{Set: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		change.Set[pair[0]] = pair[1]
	}
	return change
}

func startCanary(t *testing.T, cfg *rollcall.Config, target rollcall.Target, pairs ...string) *rollcall.Canary {
	t.Helper()
	k, err := cfg.StartCanary(t.Context(), setting(pairs...), target)
	require.NoError(t, err)
	return k
}

func runningCanary(t *testing.T, cfg *rollcall.Config) *rollcall.Canary {
	t.Helper()
	k, err := cfg.Canary(t.Context())
	require.NoError(t, err)
	return k
}

// limitsOf returns a function that lists the limits that an observer of b has been given.
func limitsOf(t *testing.T, b *rollcall.Binding[settings]) func() []int {
	var mu sync.Mutex
	var limits []int
	_, err := b.Observe(func(s *settings) error {
		mu.Lock()
		defer mu.Unlock()
		limits = append(limits, s.Limit)
		return nil
	})
	require.NoError(t, err)
	return func() []int {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(limits)
	}
}

func TestACanaryReachesItsLabelsAndIsPromotedWithoutAGap(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, inZone("b", eventsOnly))
		cfg := operator.Config("app")
		target, other := testbed.Bind[settings](n, "app"), testbed.Bind[settings](join(t, s, inZone("a", eventsOnly)), "app")
		limits := limitsOf(t, target)
		assert.Nil(t, runningCanary(t, cfg))

		change := rollcall.Change{Set: map[string]string{"limit": "20"}, Author: "deploy", Comment: "more"}
		k, err := cfg.StartCanary(t.Context(), change, zoneB)
		require.NoError(t, err)
		require.NoError(t, k.Wait(t.Context()))
		found := runningCanary(t, cfg)
		assert.Equal(t, []any{k.ID, change, zoneB, k.Started}, []any{found.ID, found.Change, found.Target, found.Started})
		assert.Equal(t, 20, target.Get().Limit)
		assert.Zero(t, operator.Read("app").Revision)
		assert.Equal(t, 20, testbed.Bind[settings](join(t, s, inZone("b", eventsOnly)), "app").Get().Limit, "a later target starts on it")

		require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "greeting", "hi")))
		assert.Equal(t, []any{20, "hi", 10, "hi"}, []any{target.Get().Limit, target.Get().Greeting, other.Get().Limit, other.Get().Greeting})
		assert.Len(t, slices.DeleteFunc(status(t, operator, "app"), func(s rollcall.BindingStatus) bool { return !s.Canary }), 2)

		before := target.Get()
		revision, err := found.Promote(t.Context())
		require.NoError(t, err)
		require.NoError(t, cfg.Wait(t.Context(), revision))
		require.NoError(t, n.Refresh(t.Context()))
		assert.EqualValues(t, 2, revision)
		assert.Equal(t, 20, other.Get().Limit)
		assert.Same(t, before, target.Get())
		assert.Equal(t, []int{10, 20, 20}, limits(), "the canary and the greeting, but not the promotion")
		history, err := cfg.History(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []any{change.Set, "deploy", "more"}, []any{history[0].Set, history[0].Author, history[0].Comment})

		assert.Nil(t, runningCanary(t, cfg))
		for _, err := range []error{k.Wait(t.Context()), k.Retarget(t.Context(), everyone), errOf(k.Promote(t.Context())), k.Abort(t.Context())} {
			assert.ErrorIs(t, err, rollcall.ErrConflict)
		}
		assert.Empty(t, n.Log.String())
	})
}

func TestWideningACanaryKeepsThoseChosen(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		var fleet []*rollcall.Binding[settings]
		for range 10 {
			fleet = append(fleet, testbed.Bind[settings](join(t, s, eventsOnly), "app"))
		}
		targets := func() []*rollcall.Binding[settings] {
			return slices.DeleteFunc(slices.Clone(fleet), func(b *rollcall.Binding[settings]) bool { return b.Get().Limit != 20 })
		}
		k := startCanary(t, join(t, s, eventsOnly).Config("app"), rollcall.Target{Percent: 1}, "limit", "20")
		require.NoError(t, k.Wait(t.Context()))
		require.Len(t, targets(), 1)
		limits := limitsOf(t, targets()[0])

		require.NoError(t, k.Retarget(t.Context(), rollcall.Target{Percent: 50}))
		require.NoError(t, k.Wait(t.Context()))
		assert.Len(t, targets(), 5)
		assert.Equal(t, []int{20}, limits())
		assert.Equal(t, 10, testbed.Bind[settings](join(t, s, eventsOnly), "app").Get().Limit, "a share is of those that ran then")

		require.NoError(t, k.Retarget(t.Context(), rollcall.Target{Percent: 10}))
		until(t, "it narrows to 2 of 11", func() bool { return len(targets()) == 2 })
		require.NoError(t, k.Abort(t.Context()))
		until(t, "none keeps it", func() bool { return len(targets()) == 0 })
		assert.NotContains(t, s.Keys(), key("canary:app"))
	})
}

func TestStartCanaryRefuses(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, inZone("a", eventsOnly))
		cfg, b := n.Config("app"), testbed.Bind[settings](n, "app")
		stale := setting("limit", "1")
		stale.IfVersion = "other"
		for _, test := range []struct {
			change rollcall.Change
			target rollcall.Target
			want   error
		}{
			{setting("limit", "1"), rollcall.Target{}, rollcall.ErrInvalid},
			{setting("limit", "1"), zoneB, rollcall.ErrInvalid},
			{setting(), everyone, rollcall.ErrInvalid},
			{setting("limit", "x"), everyone, rollcall.ErrInvalid},
			{setting("limt", "1"), everyone, rollcall.ErrUnknownKey},
			{stale, everyone, rollcall.ErrConflict},
		} {
			assert.ErrorIs(t, errOf(cfg.StartCanary(t.Context(), test.change, test.target)), test.want, "%v", test)
		}
		assert.Nil(t, runningCanary(t, cfg))

		startCanary(t, cfg, everyone, "limit", "20")
		assert.Equal(t, 20, b.Get().Limit, "the starter's own binding has it on return")
		assert.ErrorIs(t, errOf(cfg.StartCanary(t.Context(), setting("greeting", "hi"), everyone)), rollcall.ErrConflict)
		assert.ErrorIs(t, new(rollcall.Canary).Abort(t.Context()), rollcall.ErrInvalid)
	})
}

func TestATargetThatRejectsACanaryStaysOnTheStableValues(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
		cfg, b := operator.Config("app"), testbed.Bind[settings](n, "app")
		k := startCanary(t, cfg, everyone, "limit", "-1")
		for _, err := range []error{k.Wait(t.Context()), errOf(k.Promote(t.Context()))} {
			require.ErrorIs(t, err, rollcall.ErrRejected)
			assert.ErrorContains(t, err, "limit is negative")
		}
		require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "greeting", "hi")))
		reported := status(t, operator, "app")[0]
		assert.Equal(t, rollcall.BindingStatus{
			ID: reported.ID, Host: reported.Host, Process: reported.Process, Revision: 1, CanaryError: "in Validate: limit is negative",
		}, reported)
		require.NoError(t, b.Err())
		assert.Equal(t, b.Get(), testbed.Bind[settings](join(t, s, eventsOnly), "app").Get(), "and can start on them")
		assert.Equal(t, 1, n.Log.Count("rejected a canary"))
	})
}

func TestAnObserverThatFailsOnACanaryStopsItsPromotion(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		b := testbed.Bind[settings](n, "app")
		_, err := b.Observe(func(s *settings) error {
			if s.Limit == 20 {
				return errors.New("too many")
			}
			return nil
		})
		require.NoError(t, err)
		k := startCanary(t, n.Config("app"), everyone, "limit", "20")
		assert.ErrorContains(t, errOf(k.Promote(t.Context())), "too many")
		assert.Empty(t, status(t, n, "app")[0].Error)
		require.NoError(t, k.Abort(t.Context()))
		until(t, "the failure ends", func() bool { return status(t, n, "app")[0].CanaryError == "" && b.Err() == nil })
	})
}

func TestATargetValidatesTheStableValuesAlone(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		cfg, b := n.Config("app"), testbed.Bind[span](n, "app")
		k := startCanary(t, cfg, everyone, "max", "100")
		assert.ErrorContains(t, cfg.Wait(t.Context(), n.Set("app", "min", "50")), "min 50 is above max 10")
		assert.Equal(t, span{50, 100}, *b.Get(), "the canary lies over the newest values")

		assert.ErrorContains(t, cfg.Wait(t.Context(), n.Set("app", "min", "500")), "min 500 is above max 10")
		assert.Equal(t, span{0, 100}, *b.Get(), "or over the last good ones")
		assert.ErrorIs(t, errOf(k.Promote(t.Context())), rollcall.ErrRejected, "nobody has tried it with min 500")

		n.Set("app", "min", "50")
		revision, err := k.Promote(t.Context())
		require.NoError(t, err)
		assert.NoError(t, cfg.Wait(t.Context(), revision))
	})
}

func TestARevisionOfItsKeyEndsACanary(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, eventsOnly)
		cfg, b := operator.Config("app"), testbed.Bind[settings](join(t, s, eventsOnly), "app")
		operator.Set("app", "limit", "15")
		k := startCanary(t, cfg, everyone, "limit", "20", "greeting", "canary")
		require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "limit", "15", "timeout", "1s")))
		require.NoError(t, k.Wait(t.Context()), "the same value again is no change")

		require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "limit", "30")))
		assert.Equal(t, []any{30, "hello"}, []any{b.Get().Limit, b.Get().Greeting})
		until(t, "its target clears it away", func() bool { return !slices.Contains(s.Keys(), key("canary:app")) })
		assert.ErrorIs(t, errOf(k.Promote(t.Context())), rollcall.ErrConflict)
		assert.NoError(t, startCanary(t, cfg, everyone, "limit", "40").Wait(t.Context()))
	})
}

func TestUnsettingAKeyThatOnlyTheCanarySetsLeavesItRunning(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, eventsOnly)
		cfg, b := operator.Config("app"), testbed.Bind[settings](join(t, s, eventsOnly), "app")
		k := startCanary(t, cfg, everyone, "limit", "20")
		for range 2 {
			revision, err := cfg.Apply(t.Context(), rollcall.Change{Delete: []string{"limit"}})
			require.NoError(t, err)
			assert.Zero(t, revision)
		}
		require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "timeout", "1s")))
		require.NoError(t, k.Wait(t.Context()))
		assert.Equal(t, 20, b.Get().Limit)
		assert.NoError(t, errOf(k.Promote(t.Context())))
		assert.Equal(t, "0", s.Admin.HGet(t.Context(), key("config:app"), "deleted").Val(), "the tombstone was counted, and is gone")
	})
}

func TestALargeCanaryAndOneThatDeletes(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, eventsOnly)
		cfg, b := operator.Config("app"), testbed.Bind[settings](join(t, s, eventsOnly), "app")
		operator.Set("app", "limit", "15")
		change := setting("greeting", strings.Repeat("\xff3:é", 60_000))
		change.Delete = []string{"limit"}
		k, err := cfg.StartCanary(t.Context(), change, everyone)
		require.NoError(t, err)
		require.NoError(t, k.Wait(t.Context()))
		before := b.Get()
		assert.True(t, before.Limit == 10 && before.Greeting == change.Set["greeting"])

		revision, err := runningCanary(t, cfg).Promote(t.Context())
		require.NoError(t, err)
		require.NoError(t, cfg.Wait(t.Context(), revision))
		assert.Same(t, before, b.Get())
	})
}

func TestACanaryThatChangesNothingIsPromotedWithoutARevision(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		testbed.Bind[settings](n, "app")
		n.Set("app", "limit", "20")
		revision, err := startCanary(t, n.Config("app"), everyone, "limit", "20").Promote(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 1, revision)
		until(t, "it ends", func() bool { return !status(t, n, "app")[0].Canary })
	})
}

func TestACanaryWhoseTargetsHaveDiedIsNotPromoted(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, steady), join(t, s, brief)
		testbed.Bind[settings](n, "app")
		var k *rollcall.Canary
		until(t, "it has the canary", func() bool { // on a busy machine, its status may lapse for a moment
			if k == nil {
				k, _ = operator.Config("app").StartCanary(t.Context(), setting("limit", "20"), everyone)
			}
			return k != nil && k.Wait(t.Context()) == nil
		})
		n.Crash()
		until(t, "its status lapses", func() bool { return len(status(t, operator, "app")) == 0 })
		for _, err := range []error{errOf(k.Promote(t.Context())), k.Wait(t.Context())} {
			assert.ErrorIs(t, err, rollcall.ErrRejected)
		}
	})
}

// crashOnlyTarget returns a canary of "limit" whose one target has taken it, crashed and lapsed.
func crashOnlyTarget(t *testing.T, s *server, operator *testbed.Node) *rollcall.Canary {
	t.Helper()
	n := join(t, s, rollcall.Options{TTL: 3 * time.Second})
	testbed.Bind[settings](n, "app")
	k := startCanary(t, operator.Config("app"), everyone, "limit", "20")
	require.NoError(t, k.Wait(t.Context()))
	n.Crash()
	until(t, "its status lapses", func() bool { return len(status(t, operator, "app")) == 0 })
	return k
}

func TestACrashedTargetIsRememberedWhileItsCanaryRuns(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, steady)
		cfg, k := operator.Config("app"), crashOnlyTarget(t, s, operator)

		// Each of these gives it time to return, and drops the status of any other binding that does not.
		revision := operator.Set("app", "greeting", "hi")
		require.NoError(t, cfg.Wait(t.Context(), revision))
		require.NoError(t, errOf(cfg.Check(t.Context(), setting("greeting", "ho"))))
		lapsed, err := k.Lapsed(t.Context())
		require.NoError(t, err)
		assert.Len(t, lapsed, 1)

		require.NoError(t, k.Abort(t.Context()))
		require.NoError(t, cfg.Wait(t.Context(), revision))
		assert.NotContains(t, s.Keys(), key("statuses:app"))
	})
}

func TestACrashedTargetIsForgottenOnceAWriteHasEndedItsCanary(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, steady)
		crashOnlyTarget(t, s, operator)

		require.NoError(t, operator.Config("app").Wait(t.Context(), operator.Set("app", "limit", "5")))
		assert.Contains(t, s.Keys(), key("canary:app"), "no binding is left to clear it away")
		assert.NotContains(t, s.Keys(), key("statuses:app"))
	})
}

func TestACanaryThatRedisLosesEndsEverywhere(t *testing.T) {
	for _, lost := range [][]string{{"canary:app"}, {"config:app"}, {"config:app", "canary:app", "statuses:app", "declarations:app"}} {
		t.Run(fmt.Sprint(lost), func(t *testing.T) {
			each(t, func(t *testing.T, s *server) {
				operator := join(t, s, steady)
				cfg, b := operator.Config("app"), testbed.Bind[settings](join(t, s, steady), "app")
				operator.Set("app", "limit", "15")
				k := startCanary(t, cfg, everyone, "limit", "20")
				require.NoError(t, k.Wait(t.Context()))
				for _, name := range lost {
					s.Do("DEL", key(name))
				}
				limitBecomes(t, b, 15)
				assert.Equal(t, "15", operator.Read("app").Entries["limit"].Value)
				assert.ErrorIs(t, errOf(k.Promote(t.Context())), rollcall.ErrConflict)
			})
		})
	}
}

func TestAnEndedCanaryDoesNotReturnWithARewind(t *testing.T) {
	for end, want := range map[string][]int{"abort": {20, 10}, "promote": {20}} {
		t.Run(end, func(t *testing.T) {
			each(t, func(t *testing.T, s *server) {
				operator, n := join(t, s, steady), join(t, s, steady)
				b := testbed.Bind[settings](n, "app")
				k := startCanary(t, operator.Config("app"), everyone, "limit", "20")
				require.NoError(t, k.Wait(t.Context()))
				limits := limitsOf(t, b)
				s.Do("COPY", key("config:app"), "config")
				s.Do("COPY", key("canary:app"), "canary")
				if end == "abort" {
					require.NoError(t, k.Abort(t.Context()))
				} else {
					require.NoError(t, errOf(k.Promote(t.Context())))
				}
				require.NoError(t, n.Refresh(t.Context()))
				until(t, "the observer has run", func() bool { return len(limits()) == len(want) })

				s.Do("DEL", key("history:app"), key("writes:app"))
				s.Do("RENAME", "canary", key("canary:app"))
				s.Do("RENAME", "config", key("config:app"))
				until(t, "it is ended again", func() bool { return !slices.Contains(s.Keys(), key("canary:app")) })
				require.NoError(t, n.Refresh(t.Context()))
				assert.Equal(t, want, limits())
				assert.Equal(t, b.Get(), testbed.Bind[settings](join(t, s, steady), "app").Get())
			})
		})
	}
}

func TestACanaryLastsThroughAnOutageAndIsNeverSaved(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		opts := steady
		opts.StateDir = t.TempDir()
		operator, n := join(t, s, steady), join(t, s, opts)
		operator.Set("app", "limit", "15")
		b := testbed.Bind[settings](n, "app")
		require.NoError(t, startCanary(t, operator.Config("app"), everyone, "limit", "20").Wait(t.Context()))
		n.Link.Cut()
		until(t, "it notices", func() bool { return !n.Stats().Connected })
		assert.Equal(t, 20, b.Get().Limit)
		n.Crash()
		_ = n.Close()

		n = join(t, s, opts)
		n.Link.Cut()
		b = testbed.Bind[settings](n, "app")
		assert.Equal(t, 15, b.Get().Limit)
		n.Link.Restore()
		limitBecomes(t, b, 20)
	})
}
