package route

import (
	"math"

	"github.com/cespare/xxhash/v2"
)

// Ranges divide the values of a uint64 among groups by their shares, so that a random
// number or a hash chooses a group. The last range ends with the greatest value.
type Ranges []groupRange

type groupRange struct {
	last  uint64
	group int
}

func (r *Ranges) add(group int, share float64, end *float64) {
	if share <= 0 {
		return
	}
	*end += share
	*r = append(*r, groupRange{uint64(min(*end, 1)*(1<<53-1)) << 11, group})
}

func (r Ranges) closed() Ranges {
	if len(r) > 0 {
		r[len(r)-1].last = math.MaxUint64
	}
	return r
}

// NewRanges lays groups out in order. It returns nil if none has a share.
func NewRanges(groups []Group) (r Ranges) {
	end := 0.0
	for i, g := range groups {
		r.add(i, g.Share, &end)
	}
	return r.closed()
}

// KeyRanges lays out the result of [Split.Sides] so that a change of one share moves
// keys only between that side and the rest. All releases must agree on it.
//
// The first entry grows from the bottom and the second from the top, so neither moves
// the other. Further ones grow upward from the middle, and shift if those two need the room.
func KeyRanges(sides []Group) (r Ranges) {
	rest := len(sides) - 1
	if rest < 2 {
		return NewRanges(sides)
	}
	end := 0.0
	r.add(0, sides[0].Share, &end)
	below := min(max(0.5-end, 0), sides[rest].Share)
	r.add(rest, below, &end)
	for i := 2; i < rest; i++ {
		r.add(i, sides[i].Share, &end)
	}
	r.add(rest, sides[rest].Share-below, &end)
	r.add(1, sides[1].Share, &end)
	return r.closed()
}

// At returns the index of the group whose range holds point.
func (r Ranges) At(point uint64) int {
	i := 0
	for point > r[i].last {
		i++
	}
	return r[i].group
}

// Point returns the place of a key in KeyRanges. A consistent hash goes by the low bits
// of the same hash, and Ranges by the high ones, so a side's keys spread over all its instances.
func Point(key string) uint64 { return xxhash.Sum64String(key) }

// Instead chooses another side for a call that the sides in refused, a set of bits, could not
// take: by share, and one at 0% only if no other is left. It returns -1 if none is left.
func Instead(sides []Group, refused uint32, point uint64) int {
	total, chosen := 0.0, -1
	for i, side := range sides {
		if refused&(1<<i) == 0 {
			total += side.Share
		}
	}
	// The high bits have chosen a side that refused, so they are not spread evenly any more.
	left := float64(uint32(point>>17)) / (1 << 32) * total
	for i, side := range sides {
		if refused&(1<<i) == 0 && len(side.Members) > 0 && (side.Share > 0 || total == 0) {
			if chosen, left = i, left-side.Share; left < 0 {
				break
			}
		}
	}
	return chosen
}
