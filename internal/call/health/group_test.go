package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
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
	admitted, _ := g.Admit(r, now)
	require.True(t, admitted, "a trial that will last as long")
	g.Review(members, now+2*longestAside)
	assert.False(t, r.Reason().Aside())
}

func groupOf(size int) (*Group, []*Record) {
	g, members := new(Group), make([]*Record, size)
	for i := range members {
		members[i] = new(Record)
	}
	g.Review(members, time.Second)
	return g, members
}

func end(g *Group, r *Record, outcome Outcome, now time.Duration) {
	r.Begin()
	g.End(r, Call{Outcome: outcome, Err: ErrInternal, Began: now, Took: time.Millisecond, Ended: now})
}

func TestABadCallLooksOnlyAtMembersThatHaveHadCalls(t *testing.T) {
	g, members := groupOf(1000)
	for _, r := range members {
		end(g, r, Erred, time.Minute)
	}
	end(g, members[1], Good, time.Minute)
	members[2] = nil // the group keeps the slice, so a scan of it would panic
	for range 100 {
		end(g, members[0], Erred, time.Minute)
	}
	assert.Equal(t, tally{calls: 1101, bad: 1100}, g.total)
	assert.Equal(t, 1000, g.census.peers)
}

func TestAServiceIsFailingWhileMostRecentCallsFail(t *testing.T) {
	type second struct {
		bad, good int
		failing   bool
	}
	for name, seconds := range map[string][]second{
		"all fail, and then none":        {{0, 1000, false}, {20, 0, true}, {0, 20, false}},
		"a good past excuses nothing":    {{1, 1000, false}, {6, 4, true}},
		"fewer than half":                {{40, 60, false}},
		"near half, it does not flap":    {{55, 45, true}, {45, 55, true}, {30, 70, false}},
		"a few calls are not yet enough": {{2, 0, false}, {2, 0, false}, {1, 0, true}, {0, 1, true}},
	} {
		g, members := groupOf(1)
		for i, s := range seconds {
			now := time.Minute + time.Duration(i)*time.Second
			for range s.bad {
				end(g, members[0], Erred, now)
			}
			for range s.good {
				end(g, members[0], Good, now)
			}
			assert.Equal(t, s.failing, g.Tick(now).Failing != nil, "%s, second %d", name, i)
		}
		assert.Equal(t, Tick{}, g.Tick(time.Hour), "%s: without calls, nothing is claimed", name)
	}
}

func TestASoleInstanceThatHangsIsFailingThoughItsCallersOnlyHangUp(t *testing.T) {
	g, members := groupOf(1)
	end(g, members[0], Good, time.Minute)
	for range windowCalls {
		members[0].Begin()
		g.End(members[0], Call{Outcome: Abandoned, Err: ErrAbandoned, Began: time.Minute, Took: time.Second, Ended: time.Minute + time.Second})
	}
	assert.ErrorIs(t, g.Tick(time.Minute+time.Second).Failing, ErrAbandoned)
}

func TestACauseNeverQuotesTheError(t *testing.T) {
	for want, err := range map[string]error{
		"status 503":         errors.New("status 503"),
		"status Internal":    fmt.Errorf("%w: rpc error: code = Internal desc = card 4111 refused", ErrInternal),
		"unreachable":        &net.OpError{Op: "dial", Err: errors.New("refused")},
		"timeout":            &url.Error{Op: "Get", URL: "http://pay/?token=x", Err: context.DeadlineExceeded},
		"connection lost":    fmt.Errorf("http://pay/?token=x: %w", io.ErrUnexpectedEOF),
		"the caller gave up": ErrAbandoned,
		"internal error":     fmt.Errorf("card 4111: %w", ErrInternal),
		"failed":             errors.New("card 4111 has status 503"),
	} {
		assert.Equal(t, want, Cause(err))
	}
}
