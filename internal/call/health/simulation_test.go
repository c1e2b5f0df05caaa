//go:build !race

// The simulations run on one goroutine, so the race detector would only slow them.

package health_test

import (
	"container/heap"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/call/health"
)

var (
	seed    = flag.Uint64("seed", 1, "of the simulations")
	busyFor = flag.Duration("busy", time.Minute, "how long the simulations of 1,000 calls a second last")
)

// A behaviour says how a call to an instance goes.
type behaviour func(s *simulation, instance int) (health.Outcome, time.Duration)

// A simulation is a caller and its service on a clock of their own.
type simulation struct {
	*rand.Rand
	now time.Duration

	detector health.Detector
	members  []*health.Member
	review   time.Duration // when the next is due, or 0
	aside    int           // as of the last review
	inFlight flights
	inTurn   bool // round robin, and else at random
	turn     int

	timeAside time.Duration // summed over the instances
	bad       int
	diverted  int // picks that were refused, of an instance that serves
}

type flight struct {
	health.Call
	instance int
}

// flights are a heap, with the first to end on top.
type flights []*flight

func (f flights) Len() int           { return len(f) }
func (f flights) Less(i, j int) bool { return f[i].Ended < f[j].Ended }
func (f flights) Swap(i, j int)      { f[i], f[j] = f[j], f[i] }
func (f *flights) Push(x any)        { *f = append(*f, x.(*flight)) }

func (f *flights) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}

func simulate(instances int, stream uint64) *simulation {
	s := &simulation{Rand: rand.New(rand.NewPCG(*seed, stream)), now: time.Hour}
	for range instances {
		s.members = append(s.members, new(health.Member))
	}
	s.reviewNow()
	return s
}

func (s *simulation) reviewNow() {
	s.review, s.aside = s.detector.Review(s.members, s.now), 0
	for _, m := range s.members {
		if m.Reason().Aside() {
			s.aside++
		}
	}
}

// advance ends the calls and makes the reviews that are due by then.
func (s *simulation) advance(until time.Duration) {
	moveTo := func(then time.Duration) {
		s.timeAside += time.Duration(s.aside) * (then - s.now)
		s.now = then
	}
	for {
		callEnds := until + 1
		if len(s.inFlight) > 0 {
			callEnds = s.inFlight[0].Ended
		}
		switch {
		case s.review != 0 && s.review <= min(callEnds, until):
			moveTo(s.review)
			s.reviewNow()
		case callEnds <= until:
			moveTo(callEnds)
			f := heap.Pop(&s.inFlight).(*flight)
			if _, review := s.detector.End(s.members[f.instance], f.Call); review {
				s.reviewNow()
			}
		default:
			moveTo(until)
			return
		}
	}
}

func (s *simulation) pick() int {
	for {
		if s.turn = (s.turn + 1) % len(s.members); !s.inTurn {
			s.turn = s.IntN(len(s.members))
		}
		if m := s.members[s.turn]; health.GetsReportedCalls(m) {
			if admitted, _ := s.detector.Admit(m, s.now); admitted {
				return s.turn
			}
		} else if !m.Reason().Aside() {
			s.diverted++
		}
	}
}

func (s *simulation) run(length time.Duration, perSecond int, behave behaviour) {
	for end := s.now + length; s.now < end; s.advance(s.now + time.Second/time.Duration(perSecond)) {
		i := s.pick()
		outcome, took := behave(s, i)
		if outcome != health.Good {
			s.bad++
		}
		heap.Push(&s.inFlight, &flight{health.Call{Outcome: outcome, Began: s.now, Took: took, Ended: s.now + took}, i})
		if s.detector.LookIsDue(s.members[i].Begin(), s.now) && s.detector.Look(s.now) {
			s.reviewNow()
		}
	}
}

// around draws from a log-normal distribution.
func (s *simulation) around(median time.Duration, sigma float64) time.Duration {
	return time.Duration(float64(median)*math.Exp(sigma*s.NormFloat64())) + 1
}

func healthy(s *simulation, _ int) (health.Outcome, time.Duration) {
	return health.Good, s.around(5*time.Millisecond, 0.3)
}

func hangs(*simulation, int) (health.Outcome, time.Duration) {
	return health.Abandoned, 500 * time.Millisecond
}

func sometimes(share float64, outcome health.Outcome) behaviour {
	return func(s *simulation, i int) (health.Outcome, time.Duration) {
		if s.Float64() < share {
			return outcome, time.Millisecond
		}
		return healthy(s, i)
	}
}

// cutOff ends a call that would take longer than limit.
func cutOff(took, limit time.Duration, outcome health.Outcome) (health.Outcome, time.Duration) {
	if took > limit {
		return outcome, limit
	}
	return health.Good, took
}

func longPolls(end health.Outcome) behaviour {
	return func(s *simulation, i int) (health.Outcome, time.Duration) {
		if s.Float64() < 0.3 {
			return cutOff(time.Duration(s.ExpFloat64()*float64(40*time.Second)), 30*time.Second, end)
		}
		return healthy(s, i)
	}
}

func TestInstancesThatAreAlikeSpendUnderAThousandthOfTheTimeAside(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; run without -short")
	}
	for name, behave := range map[string]behaviour{
		"healthy":          healthy,
		"a fifth fail":     sometimes(0.2, health.Failed),
		"a fifth are 500s": sometimes(0.2, health.Erred),
		"a long tail, and users who hang up": func(s *simulation, _ int) (health.Outcome, time.Duration) {
			return cutOff(s.around(30*time.Millisecond, 1.5), 500*time.Millisecond, health.Abandoned)
		},
		"a long tail, and a deadline": func(s *simulation, _ int) (health.Outcome, time.Duration) {
			return cutOff(s.around(30*time.Millisecond, 1.5), 500*time.Millisecond, health.Failed)
		},
		"long polls that are left": longPolls(health.Abandoned),
		"long polls that time out": longPolls(health.Failed),
		"fast and slow endpoints": func(s *simulation, _ int) (health.Outcome, time.Duration) {
			return cutOff(s.around([]time.Duration{5 * time.Millisecond, time.Second}[s.IntN(2)], 0.5), 2*time.Second, health.Failed)
		},
		"hedged calls": func(s *simulation, _ int) (health.Outcome, time.Duration) {
			// Its twin starts 100 ms later, and the first to answer cancels the other.
			return cutOff(s.around(80*time.Millisecond, 1), 100*time.Millisecond+s.around(80*time.Millisecond, 1), health.Abandoned)
		},
	} {
		for _, instances := range []int{2, 3, 100} {
			for perSecond, length := range map[int]time.Duration{1: time.Hour, 30: 10 * *busyFor, 1000: *busyFor} {
				t.Run(fmt.Sprintf("%s/%d instances/%d a second", name, instances, perSecond), func(t *testing.T) {
					t.Parallel()
					s := simulate(instances, uint64(len(name)*instances+perSecond))
					s.run(length, perSecond, behave)
					share := s.timeAside.Seconds() / length.Seconds() / float64(instances)
					diverted := float64(s.diverted) / length.Seconds() / float64(perSecond)
					t.Logf("%.4f%% aside, %.4f%% of calls diverted", 100*share, 100*diverted)
					assert.Less(t, diverted, 0.005)
					assert.Less(t, share, 0.001)
				})
			}
		}
	}
}

// A newcomer's long polls have not ended yet, so for a while it shows only good calls.
func TestNewcomersDoNotMakeOldInstancesWithLongPollsLookBad(t *testing.T) {
	t.Parallel()
	for _, newcomers := range []int{1, 10} {
		s := simulate(2, 0)
		s.run(time.Minute, 1000, longPolls(health.Abandoned))
		for range newcomers {
			s.members = append(s.members, new(health.Member))
		}
		s.reviewNow()
		s.run(time.Minute, 1000, longPolls(health.Abandoned))
		assert.Zero(t, s.timeAside, "%d newcomers", newcomers)
	}
}

func TestAFaultThatReachesAllAtOnceSetsHardlyAnyAside(t *testing.T) {
	t.Parallel()
	for _, instances := range []int{2, 3, 100} {
		for _, fault := range []behaviour{sometimes(1, health.Erred), sometimes(1, health.Failed), hangs} {
			s := simulate(instances, 0)
			s.inTurn = true
			for range 20 {
				s.run(30*time.Second, 100, healthy)
				s.run(30*time.Second, 100, fault)
			}
			assert.Zero(t, s.timeAside, "%d instances", instances)
		}
	}
}

func TestOneSickInstanceOfThreeCostsAtMostOneCallInAHundred(t *testing.T) {
	if testing.Short() {
		t.Skip("slow; run without -short")
	}
	t.Parallel()
	calls := 0
	for name, sick := range map[string]behaviour{
		"hangs": hangs,
		"500":   sometimes(1, health.Erred),
		"503 to every other": func(s *simulation, i int) (health.Outcome, time.Duration) {
			calls++
			return sometimes(float64(calls%2), health.Failed)(s, i)
		},
	} {
		for _, inTurn := range []bool{true, false} {
			for _, healthyFor := range []time.Duration{0, 10 * time.Second} {
				var lost []int
				for stream := range uint64(100) {
					s := simulate(3, stream)
					s.inTurn = inTurn
					s.run(healthyFor, 100, healthy)
					s.run(30*time.Second, 100, func(s *simulation, i int) (health.Outcome, time.Duration) {
						if i == 0 {
							return sick(s, i)
						}
						return healthy(s, i)
					})
					lost = append(lost, s.bad)
				}
				slices.Sort(lost)
				t.Logf("%s, in turn %v, after %v: median %d, 95th %d, most %d of 3,000", name, inTurn, healthyFor, lost[50], lost[95], lost[99])
				assert.LessOrEqual(t, lost[97], 30, name) // at random, chance decides how many calls hang before the first has ended
			}
		}
	}
}
