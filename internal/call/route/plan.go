package route

import (
	"maps"
	"slices"
)

// An Instance is what a route goes by. Its Weight is positive.
type Instance struct {
	Weight   int
	Metadata map[string]string
}

// A Group is instances that get a share of the calls together.
type Group struct {
	Members []int   // indexes of instances, ascending
	Share   float64 // from 0 to 1
}

// MaxOverload is how many times its share by weight a side of a split gets at most.
const MaxOverload = 4

// Sides returns a Group for each entry and then one for the rest, with the shares
// that they really get. These add up to 1, unless there is no instance.
//
// A side takes no more than MaxOverload allows, which is nothing if it is empty. The
// excess goes to the other sides in proportion to their shares and, when those are
// full too, to the sides at 0% by weight.
func (s Split) Sides(instances []Instance) []Group {
	sides, weights, total := make([]Group, len(s)+1), make([]float64, len(s)+1), 0.0
	for i, inst := range instances {
		side := s.Side(inst.Metadata)
		sides[side].Members = append(sides[side].Members, i)
		weights[side] += float64(inst.Weight)
		total += float64(inst.Weight)
	}
	asked, atZero, limits := make([]float64, len(sides)), make([]float64, len(sides)), make([]float64, len(sides))
	for i, weight := range weights {
		limits[i] = MaxOverload * weight / max(total, 1)
		if asked[i] = float64(s.Share(i)); asked[i] == 0 {
			atZero[i] = weight
		}
	}
	excess := distribute(1, sides, asked, limits)
	distribute(excess, sides, atZero, limits)
	return sides
}

// Floods reports whether a change of instances more than doubles the share that some side gets.
func (s Split) Floods(before, after []Instance) bool {
	was := s.Sides(before)
	for i, side := range s.Sides(after) {
		if side.Share > 2*was[i].Share {
			return true
		}
	}
	return false
}

// Share returns what the Split asks for a side.
func (s Split) Share(side int) Share {
	if side == len(s) {
		return s.Rest()
	}
	return s[side].Share
}

// distribute shares amount out among sides in proportion to their claims. A side that would get
// more than its limit gets the limit, its claim is set to 0, and the others share the rest again.
// It returns the amount for which no side with a claim has room.
func distribute(amount float64, sides []Group, claims, limits []float64) (left float64) {
	for {
		total, full := 0.0, -1
		for _, claim := range claims {
			total += claim
		}
		if total == 0 || amount < 1e-9 { // the latter is rounding, which must give no calls to a side at 0%
			return amount
		}
		for i, claim := range claims {
			if claim > 0 {
				if sides[i].Share = amount * claim / total; sides[i].Share > limits[i] {
					full = i
				}
			}
		}
		if full < 0 {
			return 0
		}
		sides[full].Share, claims[full] = limits[full], 0
		amount -= limits[full]
	}
}

// A Caller is what "near" needs to know of the process that calls.
type Caller struct {
	Zone  string         // its Label; empty for none
	Peers map[string]int // by zone, how many instances its own service has
}

// Zones divides a side into a Group for each zone that c calls, with shares that add
// up to the side's. near is the key of Metadata that gives an instance's zone.
//
// A zone can carry its share of the side's weight. Its callers keep that much of
// their calls there, and send the rest to the zones that have more room than callers.
// If all callers do so, every instance gets an even load.
func (c Caller) Zones(near string, side Group, instances []Instance) []Group {
	if c.Zone == "" || len(side.Members) == 0 {
		return []Group{side}
	}
	members, capacity := map[string][]int{}, map[string]float64{}
	for _, i := range side.Members {
		zone := instances[i].Metadata[near]
		members[zone] = append(members[zone], i)
		capacity[zone] += float64(instances[i].Weight)
	}
	capacity, demand := fractions(capacity), c.demand(near, instances)

	local := min(1, capacity[c.Zone]/demand[c.Zone])
	room := map[string]float64{}
	for zone := range capacity {
		if spare := capacity[zone] - demand[zone]; spare > 1e-9 && local < 1 {
			room[zone] = spare
		}
	}
	if len(room) == 0 {
		local = 1
	}
	var groups []Group
	if local > 0 {
		groups = append(groups, Group{members[c.Zone], side.Share * local})
	}
	room = fractions(room)
	for _, zone := range slices.Sorted(maps.Keys(room)) {
		groups = append(groups, Group{members[zone], side.Share * (1 - local) * room[zone]})
	}
	return groups
}

// demand returns the share of all calls that comes from each zone. If the caller's own
// service does not tell, it takes callers to be spread evenly over the zones that it knows.
func (c Caller) demand(near string, instances []Instance) map[string]float64 {
	demand := map[string]float64{}
	if c.Peers[c.Zone] > 0 {
		for zone, count := range c.Peers {
			demand[zone] = float64(count)
		}
	} else {
		demand[c.Zone] = 1
		for _, inst := range instances {
			demand[inst.Metadata[near]] = 1
		}
	}
	delete(demand, "")
	return fractions(demand)
}

// fractions scales amounts, in place, so that they add up to 1.
func fractions(amounts map[string]float64) map[string]float64 {
	total := 0.0
	for _, amount := range amounts {
		total += amount
	}
	for key := range amounts {
		amounts[key] /= total
	}
	return amounts
}
