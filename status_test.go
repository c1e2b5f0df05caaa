package rollcall_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func status(t *testing.T, n *testbed.Node, config string) []rollcall.BindingStatus {
	t.Helper()
	statuses, err := n.Config(config).Status(t.Context())
	require.NoError(t, err)
	return statuses
}

func TestWaitNamesARefusalAndRollbackClearsIt(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, eventsOnly)
		cfg := operator.Config("app")
		require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "limit", "20")), "nobody to wait for")
		require.ErrorIs(t, cfg.Wait(t.Context(), 2), rollcall.ErrInvalid)
		var fleet []*rollcall.Binding[settings]
		for range 3 {
			fleet = append(fleet, testbed.Bind[settings](join(t, s, eventsOnly), "app"))
		}

		err := cfg.Wait(t.Context(), operator.Set("app", "limit", "-1"))
		require.ErrorIs(t, err, rollcall.ErrRejected)
		assert.ErrorContains(t, err, "limit is negative")
		until(t, "all have refused", func() bool {
			return strings.Count(fmt.Sprint(status(t, operator, "app")), " 1 2 in Validate: limit is negative") == 3
		})
		for _, b := range fleet {
			assert.Equal(t, 20, b.Get().Limit)
		}

		require.NoError(t, cfg.Wait(t.Context(), operator.RollBack("app", 1)))
		for i, reported := range status(t, operator, "app") {
			assert.NoError(t, fleet[i].Err())
			assert.Equal(t, rollcall.BindingStatus{ID: reported.ID, Host: reported.Host, Process: reported.Process, Revision: 3}, reported)
		}
	})
}

func TestWaitWaitsForObserversAndFailsOnALapse(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		opts := rollcall.Options{TTL: 3 * time.Second}
		operator, n := join(t, s, opts), join(t, s, opts)
		b := testbed.Bind[settings](n, "app")
		_, err := b.Observe(func(now *settings) error {
			if now.Limit == 1 {
				<-t.Context().Done()
			}
			return nil
		})
		require.NoError(t, err)
		revision := operator.Set("app", "limit", "1")
		limitBecomes(t, b, 1)
		n.Exchanges(3)
		assert.Zero(t, status(t, operator, "app")[0].Revision)

		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, operator.Config("app").Wait(ctx, revision), context.DeadlineExceeded)
		n.Crash()
		err = operator.Config("app").Wait(t.Context(), revision)
		require.ErrorIs(t, err, rollcall.ErrRejected)
		assert.ErrorContains(t, err, "stopped reporting")
		assert.Empty(t, status(t, operator, "app"))
	})
}

// waitThroughPolls starts a Wait, and returns a function that lets it poll some more.
func waitThroughPolls(t *testing.T, n *testbed.Node, revision int64) (outcome chan error, poll func()) {
	return throughPolls(t, n, func(ctx context.Context) error { return n.Config("app").Wait(ctx, revision) })
}

func throughPolls(t *testing.T, n *testbed.Node, wait func(context.Context) error) (outcome chan error, poll func()) {
	var polls atomic.Int32
	n.Link.Intercept(func(f redistest.Frame) {
		if f.Is("hgetall") && strings.Contains(f.Text, "statuses:") {
			polls.Add(1)
		}
		f.Forward()
	})
	outcome = make(chan error, 1)
	go func() { outcome <- wait(t.Context()) }()
	return outcome, func() {
		from := polls.Load()
		until(t, "Wait polls or ends", func() bool { return polls.Load() >= from+2 || len(outcome) > 0 })
	}
}

func TestWaitIsNotFooledByAReusedRevisionNumber(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
		testbed.Bind[settings](n, "app")
		operator.Set("app", "limit", "20")
		s.Do("COPY", key("config:app"), "backup")
		require.NoError(t, operator.Config("app").Wait(t.Context(), operator.Set("app", "limit", "30")))
		s.Do("RENAME", "backup", key("config:app"))
		n.Link.DropMessages()

		outcome, poll := waitThroughPolls(t, operator, operator.Set("app", "limit", "-1"))
		poll()
		require.NoError(t, n.Refresh(t.Context()))
		assert.ErrorContains(t, testbed.Receive(t, outcome), "limit is negative")
	})
}

func TestWaitBlamesNoBindingThatCloses(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
		b := testbed.Bind[settings](n, "app")
		n.Link.DropMessages()
		outcome, poll := waitThroughPolls(t, operator, operator.Set("app", "limit", "20"))
		poll()
		require.Empty(t, outcome)
		require.NoError(t, b.Close())
		assert.NoError(t, testbed.Receive(t, outcome))
	})
}

func TestWaitBlamesNoBindingForAnOutage(t *testing.T) {
	t.Parallel()
	s, now := redistest.Mini(t), time.Now()
	s.Mini.SetTime(now)
	operator, n := join(t, s, steady), join(t, s, brief)
	testbed.Bind[settings](n, "app")
	n.Link.Cut()
	outcome, poll := waitThroughPolls(t, operator, operator.Set("app", "limit", "20"))
	poll()
	s.Mini.SetTime(now.Add(5 * time.Second)) // as if Redis had stalled
	poll()
	n.Link.Restore()
	assert.NoError(t, testbed.Receive(t, outcome))
}

// lapse makes a config's statuses look as they do after a long outage.
func lapse(t *testing.T, s *server, config string) {
	t.Helper()
	statuses, err := s.Admin.HGetAll(t.Context(), key("statuses:"+config)).Result()
	require.NoError(t, err)
	require.NotEmpty(t, statuses)
	for id, text := range statuses {
		_, rest, _ := strings.Cut(text, " ")
		s.Do("HSET", key("statuses:"+config), id, fmt.Sprint(time.Now().Add(-2*time.Second).UnixMilli(), " ", rest))
	}
}

// cutOff keeps n from Redis until its statuses of "app" have lapsed, and leaves it so.
func cutOff(t *testing.T, s *server, n *testbed.Node) {
	t.Helper()
	n.Link.Cut()
	// Any call's failure ends Connected, but only a resync's has the statuses sent again at the return.
	until(t, "a resync fails", func() bool { return n.Log.Count("cannot reach Redis") > n.Log.Count("Redis is reachable again") })
	lapse(t, s, "app")
}

func TestWaitHearsARefusalOfWhatIsWrittenAsRedisReturns(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, steady), join(t, s, steady)
		testbed.Bind[settings](n, "app")
		cutOff(t, s, n)
		require.Empty(t, status(t, operator, "app"))

		outcome, poll := waitThroughPolls(t, operator, operator.Set("app", "limit", "-1"))
		poll()
		n.Link.Restore()
		err := testbed.Receive(t, outcome)
		require.ErrorIs(t, err, rollcall.ErrRejected)
		assert.ErrorContains(t, err, "limit is negative")
	})
}

func TestAFailedObserverIsTriedAgainAndAnUnrelatedRevisionIsNotBlamed(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
		cfg, b := operator.Config("app"), testbed.Bind[settings](n, "app")
		testbed.Bind[span](n, "app")
		var calls atomic.Int32
		_, err := b.Observe(func(now *settings) error {
			if now.Limit == 20 && calls.Add(1) <= 2 {
				return errors.New("the pool is busy")
			}
			return nil
		})
		require.NoError(t, err)
		failed := operator.Set("app", "limit", "20")
		require.ErrorContains(t, cfg.Wait(t.Context(), failed), "the pool is busy")

		require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "max", "11")), "though it fails again")
		assert.EqualValues(t, 2, calls.Load())
		assert.ErrorContains(t, cfg.Wait(t.Context(), failed), "the pool is busy")

		require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "max", "12")))
		until(t, "it has recovered", func() bool { return b.Err() == nil && cfg.Wait(t.Context(), failed) == nil })
		assert.EqualValues(t, 3, calls.Load())
	})
}

func TestAFailureThatAnObserverHasOvercomeIsNotChargedToTheNextRevision(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		cfg, b := n.Config("app"), testbed.Bind[settings](n, "app")
		entered, proceed := make(chan struct{}, 2), make(chan struct{})
		_, err := b.Observe(func(now *settings) error {
			switch now.Limit {
			case 1:
				return errors.New("the pool is busy")
			case 2, 3:
				entered <- struct{}{}
				select {
				case <-proceed:
				case <-t.Context().Done():
				}
			}
			return nil
		})
		require.NoError(t, err)
		require.ErrorContains(t, cfg.Wait(t.Context(), n.Set("app", "limit", "1")), "the pool is busy")

		n.Set("app", "limit", "2")
		testbed.Receive(t, entered)
		last := n.Set("app", "limit", "3")
		proceed <- struct{}{} // the call for 3 follows that for 2 without a break
		testbed.Receive(t, entered)
		unrelated, err := cfg.Apply(t.Context(), rollcall.Change{Set: map[string]string{"other": "x"}, Force: true})
		require.NoError(t, err)
		tag := s.Admin.HGet(t.Context(), key("config:app"), "tag").Val()
		until(t, "it has reported since that call began", func() bool {
			return strings.Contains(fmt.Sprint(s.Admin.HVals(t.Context(), key("statuses:app")).Val()), tag)
		})
		assert.Empty(t, status(t, n, "app")[0].Error)

		close(proceed)
		assert.NoError(t, errors.Join(cfg.Wait(t.Context(), last), cfg.Wait(t.Context(), unrelated)))
	})
}

type vault struct {
	DSN  string         `config:"dsn,secret" default:"hunter2-default"`
	PIN  int            `config:"pin,secret" default:"0"`
	Addr netip.Addr     `config:"addr,secret" default:"::1"`
	Keys map[string]int `config:"keys,secret" default:"{}"`
}

func (v *vault) Validate() error {
	if strings.Contains(v.DSN, "invalid") {
		return fmt.Errorf("cannot use %q", v.DSN)
	}
	return errOf(url.Parse(v.DSN))
}

func TestSecretsAreInNoLogErrorOrStatus(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		cfg, b := n.Config("app"), testbed.Bind[vault](n, "app")
		var inUse string
		_, err := b.Observe(func(v *vault) error {
			if strings.Contains(v.DSN, "unreachable") {
				return fmt.Errorf("dial %s: password hunter2-pw refused; staying on %s", v.DSN, inUse)
			}
			inUse = v.DSN
			return nil
		})
		require.NoError(t, err)

		var said strings.Builder
		say := func(err error) {
			require.Error(t, err)
			fmt.Fprintf(&said, "%v %+v\n", err, err)
		}
		say(cfg.Set(t.Context(), "pin", "hunter2"))
		for _, bad := range [][2]string{
			{"pin", "hunter2"}, {"addr", "hunter2"}, {"keys", `{"hunter2": "x"}`},
			{"dsn", "invalid\t\"hunter2\""}, {"dsn", "db://u:hunter2-pw@unreachable"}, {"dsn", "db://u:hunter2#x@h/"},
		} {
			require.NoError(t, cfg.Wait(t.Context(), n.Set("app", "dsn", "hunter2-earlier")))
			say(cfg.Wait(t.Context(), force(t, n, bad[0], bad[1])))
			say(b.Err())
			fmt.Fprintln(&said, status(t, n, "app"), errOf(rollcall.Static[vault](map[string]string{bad[0]: bad[1]})))
			assert.Equal(t, bad[1], n.Read("app").Entries[bad[0]].Value, "Read returns it")
			n.RollBack("app", 0)
		}
		say(errOf(rollcall.Static[struct {
			PIN int `config:"pin,secret" default:"hunter2"`
		}](nil)))

		// A later build forgets the mark.
		require.NoError(t, b.Close())
		careless := testbed.Bind[struct {
			PIN int `config:"pin" default:"0"`
		}](n, "app")
		say(cfg.Set(t.Context(), "pin", "hunter2"))
		force(t, n, "pin", "hunter2")
		say(careless.Err())
		assert.True(t, n.Read("app").Entries["pin"].Secret)

		assert.NotContains(t, said.String()+n.Log.String(), "hunter2")
		assert.Contains(t, n.Log.String(), "[secret]")
	})
}
