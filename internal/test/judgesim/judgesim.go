// Package judgesim runs rollouts in simulated time, with the real judge and with callers
// that set instances aside by the real rules. A test and the benchmark share it.
package judgesim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/tool/judge"
)

// The fleet has 20 instances and 500 calls a second. A change is tried on 1, 5 and 10 of them, for 30 s each.
const (
	instances      = 20
	callsPerSecond = 500
	bakeSeconds    = 30
)

var triedInStep = []int{1, 5, 10}

// A Rollout is a kind of change, in a kind of fleet.
type Rollout struct {
	Callers int
	Failing float64 // the steady share of calls that fail, on every instance
	Added   float64 // the share that the change adds
}

type caller struct {
	detector health.Detector
	members  []*health.Member
	review   time.Duration // when the next is due, or 0
}

type run struct {
	Rollout
	*rand.Rand
	ids     []string
	callers []caller
	now     time.Duration
}

// Run reports whether the change is withdrawn before the tried instances have had more than mostCalls.
func (r Rollout) Run(seed, mostCalls uint64) (withdrawn bool) {
	s := run{Rollout: r, Rand: rand.New(rand.NewPCG(seed, uint64(r.Callers))), callers: make([]caller, r.Callers), now: time.Hour}
	for i := range instances {
		s.ids = append(s.ids, fmt.Sprint(i))
	}
	for i := range s.callers {
		c := &s.callers[i]
		for range instances {
			c.members = append(c.members, new(health.Member))
		}
		c.detector.Review(c.members, s.now)
	}
	var j judge.Judge
	j.Add(s.second(0))
	for _, tried := range triedInStep {
		j.BeginStep()
		for range bakeSeconds {
			if v := j.Add(s.second(tried)); v.Calls > mostCalls || v.Worse != "" {
				return v.Calls <= mostCalls
			}
		}
	}
	return false
}

// second makes the calls of one window, in which the first instances have the change.
// Latencies are log-normal with a long tail: 1 call in 100 takes 30 times the median.
func (s *run) second(tried int) judge.Window {
	w := judge.Window{Tried: map[string]bool{}, Calls: map[string]rollcall.Tally{}, Aside: map[string][]string{}, Callers: s.Callers}
	var tallies [instances]rollcall.Tally
	for range callsPerSecond {
		s.now += time.Second / callsPerSecond
		c := &s.callers[s.IntN(s.Callers)]
		i := s.pick(c)
		call := health.Call{Began: s.now, Ended: s.now, Took: time.Duration(float64(20*time.Millisecond) * math.Exp(1.5*s.NormFloat64()))}
		if draw := s.Float64(); draw < s.Failing || i < tried && draw < s.Failing+s.Added {
			call.Outcome = health.Failed
			tallies[i].Failures++
		}
		tallies[i].Calls, tallies[i].TotalTime = tallies[i].Calls+1, tallies[i].TotalTime+call.Took
		c.members[i].Begin()
		if _, review := c.detector.End(c.members[i], call); review {
			c.review = c.detector.Review(c.members, s.now)
		}
	}
	for i, id := range s.ids {
		w.Tried[id], w.Calls[id] = i < tried, tallies[i]
		for c := range s.callers {
			if reason := s.callers[c].members[i].WhyAside(); reason != "" {
				w.Aside[id] = append(w.Aside[id], reason)
			}
		}
	}
	return w
}

func (s *run) pick(c *caller) int {
	if c.review != 0 && c.review <= s.now {
		c.review = c.detector.Review(c.members, s.now)
	}
	for {
		i := s.IntN(instances)
		if !c.members[i].Reason().Aside() {
			return i
		}
		if admitted, _ := c.detector.Admit(c.members[i], s.now); admitted {
			return i
		}
	}
}

// Share returns the share of that many runs, with the seeds from 0, that are withdrawn.
func (r Rollout) Share(runs int, mostCalls uint64) float64 {
	withdrawn := 0
	for seed := range runs {
		if r.Run(uint64(seed), mostCalls) {
			withdrawn++
		}
	}
	return float64(withdrawn) / float64(runs)
}
