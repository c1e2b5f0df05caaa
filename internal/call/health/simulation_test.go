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

var seed = flag.Uint64("seed", 1, "of the simulations")

// A behaviour says how a call to an instance goes.
type behaviour func(s *simulation, instance int) (health.Outcome, time.Duration)

// A simulation is a caller and its service on a clock of their own.
type simulation struct {
	*rand.Rand
	now time.Duration

	group    health.Group
	records  []*health.Record
	review   time.Duration // when the next is due, or 0
	aside    int           // as of the last review
	inFlight flights
	inTurn   bool // round robin, and else at random
	turn     int

	timeAside time.Duration // summed over the instances
	bad       int
}

type flight struct {
	health.Call
	instance int
	place    health.Place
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
		s.records = append(s.records, new(health.Record))
	}
	s.reviewNow()
	return s
}

func (s *simulation) reviewNow() {
	s.review, s.aside = s.group.Review(s.records, s.now), 0
	for _, r := range s.records {
		if r.Reason().Aside() {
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
			f.Behind = s.records[f.instance].Behind(f.place)
			if _, review := s.group.End(s.records[f.instance], f.Call); review {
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
		if s.turn = (s.turn + 1) % len(s.records); !s.inTurn {
			s.turn = s.IntN(len(s.records))
		}
		if r := s.records[s.turn]; !r.Reason().Aside() || r.OnTrial() {
			if admitted, _ := s.group.Admit(r, s.now); admitted {
				return s.turn
			}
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
		heap.Push(&s.inFlight, &flight{health.Call{Outcome: outcome, Began: s.now, Took: took, Ended: s.now + took}, i, s.records[i].Begin()})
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

func TestInstancesThatAreAlikeSpendUnderAThousandthOfAnHourAside(t *testing.T) {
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
		"hedged calls": func(s *simulation, _ int) (health.Outcome, time.Duration) {
			// Its twin starts 100 ms later, and the first to answer cancels the other.
			return cutOff(s.around(80*time.Millisecond, 1), 100*time.Millisecond+s.around(80*time.Millisecond, 1), health.Abandoned)
		},
	} {
		for _, instances := range []int{2, 3, 100} {
			for _, perSecond := range []int{1, 1000} {
				t.Run(fmt.Sprintf("%s/%d instances/%d a second", name, instances, perSecond), func(t *testing.T) {
					t.Parallel()
					s := simulate(instances, uint64(len(name)*instances+perSecond))
					s.run(time.Hour, perSecond, behave)
					share := s.timeAside.Seconds() / time.Hour.Seconds() / float64(instances)
					t.Logf("%.4f%% aside", 100*share)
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
			s.records = append(s.records, new(health.Record))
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
			for _, healthyFor := range []time.Duration{0, time.Minute} {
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
