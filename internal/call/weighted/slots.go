package weighted

import (
	"math"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// A key hashes to one of slotCount slots, and a slot goes to the entry that
// scores highest for it (rendezvous hashing). Old and new releases must agree on
// this, so neither the number nor the hashes may change.
const slotCount = 1 << 17

// shortList is the longest list for which scoring every entry is about as quick as a look-up.
const shortList = 16

// Slots map keys to a list. A slot's owner is found on first use, so that making Slots stays cheap.
type Slots struct {
	classes []weightClass
	owners  []atomic.Int32 // index plus 1, or 0 if not yet known; nil for a short list
}

// A weightClass holds the entries of one weight, whose hashes compare as integers.
type weightClass struct {
	weight  float64
	seeds   []uint64
	indexes []int32
}

// NewSlots takes 512 KiB unless the list is short.
func NewSlots(list List) *Slots {
	s := new(Slots)
	classOf := map[int]int{}
	for i := range list.Len() {
		weight := list.Weight(i)
		if _, ok := classOf[weight]; !ok {
			classOf[weight] = len(s.classes)
			s.classes = append(s.classes, weightClass{weight: float64(weight)})
		}
		class := &s.classes[classOf[weight]]
		class.seeds, class.indexes = append(class.seeds, xxhash.Sum64String(list.ID(i))), append(class.indexes, int32(i))
	}
	if list.Len() > shortList {
		s.owners = make([]atomic.Int32, slotCount)
	}
	return s
}

// Owner returns the index that key belongs to.
func (s *Slots) Owner(key string) int32 {
	slot := xxhash.Sum64String(key) % slotCount
	if s.owners == nil {
		return s.rendezvous(slot, nil)
	}
	known := s.owners[slot].Load()
	if known == 0 {
		known = s.rendezvous(slot, nil) + 1
		s.owners[slot].Store(known)
	}
	return known - 1
}

// OwnerWithout returns the index that key would belong to if the absent ones
// left the list, or -1 if all are absent.
func (s *Slots) OwnerWithout(key string, absent func(index int32) bool) int32 {
	return s.rendezvous(xxhash.Sum64String(key)%slotCount, absent)
}

func (s *Slots) rendezvous(slot uint64, absent func(index int32) bool) int32 {
	salt, best, winner := mix(slot+goldenRatio), math.Inf(-1), int32(-1)
	for _, class := range s.classes {
		highest, holder := class.highestHash(salt, absent)
		if len(s.classes) == 1 {
			return holder
		}
		// The log of a uniform draw, over the weight, wins in proportion to the weight.
		if score := math.Log(float64(highest>>11+1)/(1<<53)) / class.weight; score > best && holder >= 0 {
			best, winner = score, holder
		}
	}
	return winner
}

func (c *weightClass) highestHash(salt uint64, absent func(index int32) bool) (highest uint64, holder int32) {
	if absent == nil { // the usual case has a loop of its own, free of calls
		at := 0
		for i, seed := range c.seeds {
			if hash := mix(seed ^ salt); hash > highest {
				highest, at = hash, i
			}
		}
		return highest, c.indexes[at]
	}
	holder = -1
	for i, seed := range c.seeds {
		if hash := mix(seed ^ salt); hash >= highest && !absent(c.indexes[i]) {
			highest, holder = hash, c.indexes[i]
		}
	}
	return highest, holder
}
