package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSessionsOfAnHourDoNotKeepAnInstanceAsideForAnHour(t *testing.T) {
	var g Group
	members, now := []*Record{{}, {}, {}}, 2*time.Hour
	g.Review(members, time.Second)
	r := members[0]
	for range failuresInARow {
		g.End(r, Call{Outcome: Failed, Began: now - time.Hour, Ended: now, Took: time.Hour})
	}
	require.True(t, r.Reason().Aside())

	now += shortestAside
	g.Review(members, now)
	require.True(t, g.Admit(r, now), "a trial that will last as long")
	g.Review(members, now+2*longestAside)
	assert.False(t, r.Reason().Aside())
}
