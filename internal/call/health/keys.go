package health

import (
	"hash/maphash"
	"slices"
)

// Under a hash key, an error of the instance's own may be the key's fault: the key
// would fail anywhere, and setting its owner aside would only move it to the next.
// So such errors count once an instance fails most of several different keys.
const (
	manyKeys = 4
	keysKept = 16
)

var keySeed = maphash.MakeSeed()

// failedKeys are the different keys that an instance has failed of late.
type failedKeys struct {
	hashes   []uint64
	goodThen int64 // the number of its good calls at the first of them
}

// add takes a key that has failed, given the number of the instance's good calls so
// far. It reports whether the instance is at fault.
func (k *failedKeys) add(key string, good int64) bool {
	if len(k.hashes) == 0 || good-k.goodThen > int64(len(k.hashes)) { // most have gone well since the first
		k.hashes, k.goodThen = k.hashes[:0], good
	}
	if hash := maphash.String(keySeed, key); len(k.hashes) < keysKept && !slices.Contains(k.hashes, hash) {
		k.hashes = append(k.hashes, hash)
	}
	return len(k.hashes) >= manyKeys
}
