package faulttest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

// The actors stand in rings. A canary starts on one process of ring 0, and is widened to
// all of that ring, and then to ring 1 as well. Ring 2 is never a target.
const rings = 3

var ringTargets = []rollcall.Target{
	{Labels: map[string]string{"within-0": "yes"}, Percent: 1},
	{Labels: map[string]string{"within-0": "yes"}},
	{Labels: map[string]string{"within-1": "yes"}},
}

func ringLabels(ring int) map[string]string {
	labels := map[string]string{}
	for ; ring < rings; ring++ {
		labels[fmt.Sprint("within-", ring)] = "yes"
	}
	return labels
}

// A canary sets the key "trial" to a value of its own. What is asked of Redis is noted
// before the call, since a call that fails may still land.
type canary struct {
	widened   int      // the index of its widest target
	promoting bool     // so its value may be a stable one
	first     *witness // the one process that had it before it was widened
	over      bool     // first has seen it end
}

// canaries is the operator's side of the oracle, whose lock it shares.
type canaries struct {
	*oracle
	diary *diary

	byValue      map[string]*canary
	lastPromoted *write
}

// A move takes a running canary further. Its text is what the diary notes.
type move string

const (
	widen   move = "widened"
	await   move = "awaited"
	promote move = "promoted"
	abort   move = "aborted"
)

var moves = []move{widen, widen, await, promote, promote, abort}

// seeThrough takes a canary to the given end while no fault strikes, since on a
// busy machine few get there in a storm. It may leave the next one running.
func (k *canaries) seeThrough(t *testing.T, cfg *rollcall.Config, end move) {
	ended := func() int { return k.diary.counted("canary " + string(end)) }
	before := ended()
	redistest.Until(t, "a canary is "+string(end), func() bool {
		for _, next := range []move{await, await, widen, await, end, abort} {
			k.step(cfg, next, 3*time.Second)
		}
		return ended() > before
	})
}

// step makes a move, or starts a canary if none is running.
func (k *canaries) step(cfg *rollcall.Config, next move, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	running, err := cfg.Canary(ctx)
	if err != nil {
		return
	}
	var value string
	what := string(next)
	if running == nil {
		value = k.plan()
		what, err = "started", errOf(cfg.StartCanary(ctx, rollcall.Change{Set: map[string]string{"trial": value}}, ringTargets[0]))
	} else {
		switch value = running.Change.Set["trial"]; next {
		case promote:
			err = k.promote(ctx, running, value)
		case abort:
			err = running.Abort(ctx)
		case await:
			err = running.Wait(ctx)
		case widen:
			err = running.Retarget(ctx, k.widen(value))
		}
	}
	if err != nil {
		k.diary.note("canary call failed", "%s not %s: %v", value, what, err)
		return
	}
	k.diary.note("canary "+what, "%s", value)
}

func (k *canaries) plan() (value string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	value = fmt.Sprint("canary-", len(k.byValue))
	k.byValue[value] = new(canary)
	return value
}

func (k *canaries) widen(value string) rollcall.Target {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.byValue[value]
	c.widened = min(c.widened+1, len(ringTargets)-1)
	return ringTargets[c.widened]
}

func (k *canaries) promote(ctx context.Context, running *rollcall.Canary, value string) error {
	k.mu.Lock()
	c := k.byValue[value]
	triedBefore := c.promoting
	c.promoting = true
	if k.writes[value] == nil {
		k.lastPromoted = &write{value: value, follows: k.lastPromoted, began: time.Now()}
		k.writes[value] = k.lastPromoted
	}
	w := k.writes[value]
	k.mu.Unlock()

	_, err := running.Promote(ctx)
	k.returned(w, err)
	if errors.Is(err, rollcall.ErrRejected) {
		k.mu.Lock()
		defer k.mu.Unlock()
		c.promoting = triedBefore
	}
	return err
}

// checkStable fails for the value of a canary that nobody has promoted.
func (k *canaries) checkStable(trial string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if c := k.byValue[trial]; c != nil && !c.promoting {
		return fmt.Errorf("%s is among the stable values, and was never promoted", trial)
	}
	return nil
}

// seenBy fails if the process should not have that value.
func (k *canaries) seenBy(w *witness, ring int, trial string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	for value, c := range k.byValue {
		c.over = c.over || c.first == w && value != trial
	}
	c := k.byValue[trial]
	if c == nil {
		return nil
	}
	outside := ring > max(c.widened-1, 0)
	switch {
	case c.promoting:
		if outside {
			w.add("trial", trial)
		}
	case outside:
		return fmt.Errorf("actor %s has %s, and is not in its target", w.id, trial)
	case c.first == w && c.over:
		return fmt.Errorf("actor %s saw %s end, and has it again", w.id, trial)
	case c.widened == 0 && c.first == nil:
		c.first = w
	case c.widened == 0 && c.first.id != w.id:
		return fmt.Errorf("%s is for one process, and actors %s and %s have it", trial, c.first.id, w.id)
	}
	return nil
}

// abortTheLast aborts a canary that has outlasted the storm. One that a running process
// saw end must go without that.
func (k *canaries) abortTheLast(t *assert.CollectT, cfg *rollcall.Config, actors []*actor) {
	running, err := cfg.Canary(context.Background())
	require.NoError(t, err)
	if running == nil {
		return
	}
	value := running.Change.Set["trial"]
	k.mu.Lock()
	c := *k.byValue[value]
	k.mu.Unlock()
	for _, a := range actors {
		require.False(t, c.over && c.first == a.witness, "actor %s saw %s end, and it is running", a.id, value)
	}
	require.NoError(t, running.Abort(context.Background()))
	k.diary.note("canary aborted in the calm", "%s", value)
}
