package baggage_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/call/baggage"
)

func TestTheLaneIsFoundAmongOtherMembers(t *testing.T) {
	for want, values := range map[string][]string{
		"ann":      {"rollcall-lane=ann"},
		"spaced":   {"user=1 , rollcall-lane = spaced ;ttl=1, tier=gold"},
		"second":   {"user=1", "rollcall-lane=first", "rollcall-lane=second"},
		"fix/a b+": {"rollcall-lane=fix%2Fa%20b+"},
		"":         {"x-rollcall-lane=a,user=rollcall-lane,a=1;rollcall-lane=b", "rollcall-lane=%zz"},
	} {
		assert.Equal(t, want, baggage.Lane(values), "%q", values)
	}
}

func TestWritingALaneKeepsTheOtherMembers(t *testing.T) {
	old := []string{"user=1;p, rollcall-lane=old", "", "tier=gold"}
	assert.Equal(t, "user=1;p,tier=gold,rollcall-lane=ann", baggage.WithLane(old, "ann"))
	assert.Equal(t, "user=1;p,tier=gold", baggage.WithLane(old, ""))
}

func TestNoLaneBreaksOutOfItsMember(t *testing.T) {
	for _, lane := range []string{"a,admin=1", "a;b", "a\r\nX-Evil: 1", `"ü"\ 100%`} {
		value := baggage.WithLane(nil, lane)
		assert.Regexp(t, `^rollcall-lane=[\x21\x23-\x2b\x2d-\x3a\x3c-\x5b\x5d-\x7e]+$`, value, "the baggage-octets of the W3C's grammar")
		assert.Equal(t, lane, baggage.Lane([]string{value}))
	}
}
