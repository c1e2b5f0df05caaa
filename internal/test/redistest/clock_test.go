package redistest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestAClockShiftsTheTimeThatRollcallStores(t *testing.T) {
	s := redistest.Real(t)
	n := testbed.Join(t, s, testbed.EventsOnly)
	for _, ahead := range []time.Duration{0, time.Hour + time.Millisecond, -time.Hour - time.Millisecond} {
		n.Link.Reroute(s.Addr, &redistest.Clock{Ahead: ahead})
		for _, call := range []string{"EVAL", "EVALSHA"} {
			began := time.Now().Add(-time.Second) // the stored time is rounded
			started := n.Add(ahead.String(), call).Instance().Started
			assert.WithinRange(t, started.Add(-ahead), began, time.Now())
		}
	}
}
