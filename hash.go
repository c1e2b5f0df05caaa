package rollcall

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

type hashKey struct{}

// WithKey returns a context under which [ConsistentHash] picks by key.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, hashKey{}, key)
}

// ConsistentHash sends the calls with one [WithKey] key to one instance, the same
// in every process, and shares keys out by weight. When an instance comes or goes,
// only its own keys move. Without a key, or with an empty one, it picks as [Random].
func ConsistentHash() Balancer { return BalancerFunc(buildConsistentHash) }

func buildConsistentHash(endpoints []*Endpoint) Picker {
	table := recall(endpoints, func(h *health) *memo[*slotTable] { return &h.slots }, newSlotTable)
	random := buildRandom(endpoints)
	return func(ctx context.Context) *Endpoint {
		key, _ := ctx.Value(hashKey{}).(string)
		if key == "" {
			return random(ctx)
		}
		return endpoints[table.owner(xxhash.Sum64String(key)%hashSlots)]
	}
}

// A key hashes to one of hashSlots slots, and a slot goes to the instance that
// bids highest for it (rendezvous hashing). Old and new releases must agree on
// this, so neither the number nor the hashes may change.
const hashSlots = 1 << 17

// A slotTable finds a slot's owner on first use, so that a Build stays cheap.
type slotTable struct {
	classes []weightClass
	owners  []atomic.Int32 // index plus 1, or 0 if not yet known; nil for a short list
}

// A weightClass holds the endpoints of one weight, whose bids compare as integers.
type weightClass struct {
	weight  float64
	seeds   []uint64
	indexes []int32
}

func newSlotTable(endpoints []*Endpoint) *slotTable {
	t := new(slotTable)
	classOf := map[int]int{}
	for i, e := range endpoints {
		weight := usableWeight(e.Weight)
		if _, ok := classOf[weight]; !ok {
			classOf[weight] = len(t.classes)
			t.classes = append(t.classes, weightClass{weight: float64(weight)})
		}
		class := &t.classes[classOf[weight]]
		class.seeds, class.indexes = append(class.seeds, xxhash.Sum64String(e.ID)), append(class.indexes, int32(i))
	}
	if len(endpoints) > 16 {
		t.owners = make([]atomic.Int32, hashSlots)
	}
	return t
}

func (t *slotTable) owner(slot uint64) int32 {
	if t.owners == nil {
		return t.auction(slot)
	}
	known := t.owners[slot].Load()
	if known == 0 {
		known = t.auction(slot) + 1
		t.owners[slot].Store(known)
	}
	return known - 1
}

func (t *slotTable) auction(slot uint64) (winner int32) {
	lot, best := mix(slot+goldenRatio), math.Inf(-1)
	for _, class := range t.classes {
		var highest uint64
		var bidder int
		for i, seed := range class.seeds {
			if bid := mix(seed ^ lot); bid > highest {
				highest, bidder = bid, i
			}
		}
		if len(t.classes) == 1 {
			return class.indexes[bidder]
		}
		// The log of a uniform draw, over the weight, wins in proportion to the weight.
		if score := math.Log(float64(highest>>11+1)/(1<<53)) / class.weight; score > best {
			best, winner = score, class.indexes[bidder]
		}
	}
	return winner
}
