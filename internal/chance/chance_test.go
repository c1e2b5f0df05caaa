package chance

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestChancesAreThoseOfDealingTheFailuresOut(t *testing.T) {
	// Four failures can fall among eight calls in 70 ways. In 16 of them the first four calls get three, and in one all.
	assert.InEpsilon(t, 16.0/70, Exactly(Sample{4, 3}, Sample{4, 1}), 1e-9)
	assert.InEpsilon(t, 17.0/70, AtLeast(Sample{4, 3}, Sample{4, 1}), 1e-9)
	assert.InEpsilon(t, 1.0/70, AtLeast(Sample{4, 4}, Sample{4, 0}), 1e-9)
	assert.Zero(t, AtLeast(Sample{1e9, 1e8}, Sample{1e9, 1e7}))
}
