package rollcall_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
)

// lost makes reported calls with a pause after each, and returns how many of them failed.
func lost(t *testing.T, p *rollcall.Pool, calls int, pause time.Duration, key func(call int) string, outcome func(id, key string) error) (failed int) {
	for i := range calls {
		inst, done, err := p.Begin(rollcall.WithKey(t.Context(), key(i)))
		require.NoError(t, err)
		time.Sleep(time.Millisecond)
		if err = outcome(inst.ID, key(i)); err != nil {
			failed++
		}
		done(err)
		time.Sleep(pause)
	}
	return failed
}

func noKey(int) string { return "" }

func failingAll(err error, ids ...string) func(id, key string) error {
	return func(id, _ string) error {
		if slices.Contains(ids, id) {
			return err
		}
		return nil
	}
}

func firstThree(inst rollcall.Instance) bool { return inst.ID < "3" }

func TestCallsLeaveAPreferredZoneThatFailsAndReturnWhenItIsWell(t *testing.T) {
	t.Parallel()
	for name, b := range builtIn() {
		for _, err := range []error{rollcall.ErrInternal, errFailed} {
			synctest.Test(t, func(t *testing.T) {
				p := poolOf(rollcall.Prefer(firstThree, b), equals(4)) // the zone is more than half
				lost(t, p, 100, 9*time.Millisecond, strconv.Itoa, failingAll(nil))
				failed := lost(t, p, 6000, 9*time.Millisecond, strconv.Itoa, failingAll(err, "0", "1", "2"))
				assert.Less(t, failed, 60, "%s, %v", name, err)
				assert.Equal(t, []string{"3"}, inUse(t, p), name)

				lost(t, p, 4000, 9*time.Millisecond, strconv.Itoa, failingAll(nil))
				assert.NotContains(t, inUse(t, p), "3", name)
			})
		}
	}
}

func TestCallsLeaveAPreferredZoneThatFailsEveryOtherCall(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, calls := poolOf(rollcall.Prefer(firstThree, nil), equals(6)), map[string]int{}
		assert.Less(t, lost(t, p, 6000, 9*time.Millisecond, noKey, func(id, _ string) error {
			if calls[id]++; id < "3" && calls[id]%2 == 0 {
				return errFailed
			}
			return nil
		}), 60)
	})
}

func TestIdleInstancesGetNoCallWhileOneInUseIsWell(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.Prefer(func(inst rollcall.Instance) bool { return inst.ID < "2" }, nil), equals(4))
		calls := drive(t.Context(), t, p, 3000, failing("0", rollcall.ErrInternal))
		assert.Zero(t, calls["2"]+calls["3"])
	})
}

func TestIdleInstancesOfALargeServiceGetNoCallWhileMostCallsGoWell(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, turn := poolOf(rollcall.Prefer(func(inst rollcall.Instance) bool { return len(inst.ID) < 3 }, nil), equals(200)), 0
		lost(t, p, 200, 0, noKey, failingAll(nil))
		calls := drive(t.Context(), t, p, 3000, func(string) error {
			if turn++; turn%7 == 0 {
				return rollcall.ErrInternal
			}
			return nil
		})
		assert.Len(t, calls, 100)
	})
}

func TestCallsLeaveAPreferredZoneOfALargeServiceThatFails(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.Prefer(func(inst rollcall.Instance) bool { return len(inst.ID) < 3 }, nil), equals(200))
		lost(t, p, 200, 9*time.Millisecond, noKey, failingAll(nil))
		assert.Less(t, lost(t, p, 90, 9*time.Millisecond, noKey, func(id, _ string) error {
			if len(id) < 3 {
				return rollcall.ErrInternal
			}
			return nil
		}), 40)
	})
}

func TestCallsStayInThePreferredZoneWhenTheOthersFailToo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.Prefer(firstThree, nil), equals(6))
		calls := drive(t.Context(), t, p, 3000, func(string) error { return rollcall.ErrInternal })
		assert.Less(t, calls["3"]+calls["4"]+calls["5"], 30)
		assert.Equal(t, []string{"0", "1", "2"}, inUse(t, p))
	})
}

func TestCallsReturnToThePreferredZoneWhenTheOthersBeginToFailToo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.Prefer(firstThree, nil), equals(6))
		lost(t, p, 1000, 9*time.Millisecond, noKey, failingAll(rollcall.ErrInternal, "0", "1", "2"))
		require.Equal(t, []string{"3", "4", "5"}, inUse(t, p))
		drive(t.Context(), t, p, 100, func(string) error { return rollcall.ErrInternal })
		assert.Equal(t, []string{"0", "1", "2"}, inUse(t, p))
	})
}

func TestInstancesThatTheBalancerRefusesGetNoTryout(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.Only(firstThree, nil), equals(6))
		assert.Equal(t, 2000, lost(t, p, 2000, 9*time.Millisecond, noKey, failingAll(rollcall.ErrInternal, "0", "1", "2")))
	})
}

func TestAnInstanceThatFailsEveryKeyGoesAside(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := poolOf(rollcall.ConsistentHash(), equals(3))
		assert.Less(t, lost(t, p, 3000, 9*time.Millisecond, strconv.Itoa, failingAll(rollcall.ErrInternal, "0")), 30)
	})
}

func TestKeysThatFailEverywhereDoNotMove(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]func(int) string{
		"one hot key":         func(i int) string { return []string{"bad", "bad", "bad", fmt.Sprint("ok", i)}[i%4] },
		"a tenth of all keys": func(i int) string { return fmt.Sprint(map[bool]string{true: "bad", false: "ok"}[i%10 == 0], i) },
	} {
		synctest.Test(t, func(t *testing.T) {
			p, owners := poolOf(rollcall.ConsistentHash(), equals(3)), poolOf(rollcall.ConsistentHash(), equals(3))
			lost(t, p, 3000, 0, key, func(id, key string) error {
				owner, _ := owners.Pick(rollcall.WithKey(context.Background(), key))
				require.Equal(t, owner.ID, id, name)
				if key[0] == 'b' {
					return rollcall.ErrInternal
				}
				return nil
			})
		})
	}
}

func TestACallerThatCallsSeldomSpacesItsTrialsByCalls(t *testing.T) {
	t.Parallel()
	for _, pause := range []time.Duration{5 * time.Second, time.Minute, time.Hour} {
		for _, err := range []error{errFailed, rollcall.ErrInternal, rollcall.ErrUnreachable} {
			synctest.Test(t, func(t *testing.T) {
				p := poolOf(nil, equals(3))
				assert.Less(t, lost(t, p, 2000, pause, noKey, failingAll(err, "0")), 20, "%v apart, %v", pause, err)

				reached := 0
				lost(t, p, 600, pause, noKey, func(id, _ string) error {
					if id == "0" {
						reached++
					}
					return nil
				})
				assert.Greater(t, reached, 100, "it gets its share again once it is well")
			})
		}
	}
}
