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
	var d Detector
	members, now := []*Member{{}, {}, {}}, 2*time.Hour
	d.Review(members, time.Second)
	m := members[0]
	for range failuresInARow {
		d.End(m, Call{Outcome: Failed, Began: now - time.Hour, Ended: now, Took: time.Hour})
	}
	require.True(t, m.Reason().Aside())

	now += shortestAside
	d.Review(members, now)
	admitted, _ := d.Admit(m, now)
	require.True(t, admitted, "a trial that will last as long")
	d.Review(members, now+2*longestAside)
	assert.False(t, m.Reason().Aside())
}

func detectorOf(size int) (*Detector, []*Member) {
	d, members := new(Detector), make([]*Member, size)
	for i := range members {
		members[i] = new(Member)
	}
	d.Review(members, time.Second)
	return d, members
}

func end(d *Detector, m *Member, outcome Outcome, now time.Duration) {
	m.Begin()
	d.End(m, Call{Outcome: outcome, Err: ErrInternal, Began: now, Took: time.Millisecond, Ended: now})
}

func TestTheBadCallsOfALargeServiceShareAScan(t *testing.T) {
	d, members := detectorOf(1000)
	end(d, members[0], Erred, time.Minute)
	end(d, members[1], Good, time.Minute)
	for _, m := range members[:1000/membersPerCall-1] {
		end(d, m, Abandoned, time.Minute)
	}
	assert.Zero(t, d.total.good(), "no scan has found the good call")
	end(d, members[0], Erred, time.Minute)
	assert.Equal(t, counts{calls: 3, bad: 2}, d.total)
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
		d, members := detectorOf(1)
		for i, s := range seconds {
			now := time.Minute + time.Duration(i)*time.Second
			for range s.bad {
				end(d, members[0], Erred, now)
			}
			for range s.good {
				end(d, members[0], Good, now)
			}
			assert.Equal(t, s.failing, d.Tick(now).Failing != nil, "%s, second %d", name, i)
		}
		assert.Equal(t, Tick{}, d.Tick(time.Hour), "%s: without calls, nothing is claimed", name)
	}
}

func TestASoleInstanceThatHangsIsFailingThoughItsCallersOnlyHangUp(t *testing.T) {
	d, members := detectorOf(1)
	end(d, members[0], Good, time.Minute)
	for range windowCalls {
		members[0].Begin()
		d.End(members[0], Call{Outcome: Abandoned, Err: ErrAbandoned, Began: time.Minute, Took: time.Second, Ended: time.Minute + time.Second})
	}
	assert.ErrorIs(t, d.Tick(time.Minute+time.Second).Failing, ErrAbandoned)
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
