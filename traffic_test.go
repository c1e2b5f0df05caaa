package rollcall_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// answering waits until that many callers of pay are listed, and answer.
func answering(t *testing.T, asker *testbed.Node, callers int) {
	t.Helper()
	until(t, "the callers answer", func() bool {
		traffic, err := asker.Traffic(t.Context(), "pay", time.Millisecond)
		processes, _ := asker.Processes(t.Context())
		listed := 0
		for _, p := range processes {
			listed += len(p.Calls)
		}
		return err == nil && len(traffic.Callers) == callers && listed >= callers
	})
}

func beginAndEnd(ctx context.Context, n *testbed.Node, service string, outcome error) error {
	_, done, err := n.Begin(ctx, service)
	done(outcome)
	return err
}

func TestTrafficSumsTheCallsByInstanceAndByCaller(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		asker, overHTTP, byBegin := join(t, s, steady), join(t, s, steady), join(t, s, steady)
		serve(t, asker, "good", echo)
		serve(t, asker, "bad", answer500)
		client := httpClient(t, overHTTP, nil)
		testbed.StartLoad(t, 1, func() error { // one key, so that no instance is set aside
			return errOf(send(rollcall.WithKey(t.Context(), "k"), client, http.MethodGet, "http://pay/?token=x", nil))
		})
		testbed.StartLoad(t, 1, func() error { return beginAndEnd(t.Context(), byBegin, "pay", nil) })
		asker.Add("mail", "m")
		testbed.StartLoad(t, 1, func() error { return beginAndEnd(t.Context(), byBegin, "mail", errFailed) })

		var traffic rollcall.Traffic
		until(t, "both callers have called both instances in one window", func() bool {
			traffic, _ = asker.Traffic(t.Context(), "pay", 100*time.Millisecond)
			bad := traffic.Instances["bad"]
			return len(traffic.Callers) == 2 && len(traffic.Instances) == 2 && bad.Failures > 0 && bad.Calls > bad.Failures
		})
		good, bad := traffic.Instances["good"], traffic.Instances["bad"]
		assert.Equal(t, rollcall.Tally{Calls: good.Calls, TotalTime: good.TotalTime}, good)
		assert.Positive(t, bad.TotalTime)
		assert.Equal(t, "status 500", bad.LastError)
		var calls, failures uint64
		var causes string
		for _, caller := range traffic.Callers {
			calls, failures, causes = calls+caller.Calls, failures+caller.Failures, causes+caller.LastError
		}
		assert.Equal(t, []any{good.Calls + bad.Calls, bad.Failures, "status 500"}, []any{calls, failures, causes})
	})
}

func TestTrafficRefusesBadInput(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), steady)
	for _, d := range []time.Duration{0, -time.Second, time.Hour + 1} {
		assert.ErrorIs(t, errOf(n.Traffic(t.Context(), "pay", d)), rollcall.ErrInvalid)
	}
	assert.ErrorIs(t, errOf(n.Traffic(t.Context(), "", time.Second)), rollcall.ErrInvalid)
	require.NoError(t, n.Close())
	assert.ErrorIs(t, errOf(n.Traffic(t.Context(), "pay", time.Second)), rollcall.ErrClosed)
}

// callerOfPay returns an asker and a caller that has made one call, and counts the questions that reach the caller.
func callerOfPay(t *testing.T) (asker, caller *testbed.Node, questions *atomic.Int32) {
	t.Parallel()
	s := redistest.Mini(t)
	asker, caller, questions = join(t, s, steady), join(t, s, steady), new(atomic.Int32)
	asker.Add("pay", "a")
	require.NoError(t, beginAndEnd(t.Context(), caller, "pay", nil))
	answering(t, asker, 1)
	caller.Link.Intercept(func(f redistest.Frame) {
		f.Forward()
		if f.IsMessage() && strings.Contains(f.Text, "traffic:pay") {
			questions.Add(1)
		}
	})
	return asker, caller, questions
}

func TestACallerThatHasCrashedIsSilent(t *testing.T) {
	asker, caller, _ := callerOfPay(t)
	caller.Crash()
	traffic, err := asker.Traffic(t.Context(), "pay", time.Millisecond)
	require.NoError(t, err)
	assert.Equal(t, rollcall.Traffic{Instances: map[string]rollcall.Tally{}, Callers: map[string]rollcall.Tally{}, Silent: 1}, traffic)
}

func TestAnAskerThatLosesRedisDoesNotTakeTheCallersForSilent(t *testing.T) {
	asker, _, _ := callerOfPay(t)
	asker.Link.Intercept(func(f redistest.Frame) {
		if f.IsMessage() && strings.Contains(f.Text, "tallies:") {
			go asker.Crash()
			return
		}
		f.Forward()
	})
	assert.Error(t, errOf(asker.Traffic(t.Context(), "pay", time.Millisecond)))
}

func TestACallerThatClosesAnswersWithWhatItHasCounted(t *testing.T) {
	asker, caller, questions := callerOfPay(t)
	answers := asker.Redis.PSubscribe(t.Context(), "*tallies:*")
	defer func() { _ = answers.Close() }()
	require.NoError(t, errOf(answers.Receive(t.Context())))
	var asking sync.WaitGroup
	asking.Go(func() { assert.ErrorIs(t, errOf(asker.Traffic(t.Context(), "pay", time.Hour)), rollcall.ErrClosed) })
	until(t, "the question is on its way", func() bool { return questions.Load() == 1 })
	answering(t, asker, 1) // a later question, so the caller has heard the first

	require.NoError(t, caller.Close())
	for channels := map[string]bool{}; len(channels) < int(questions.Load()); {
		channels[testbed.Receive(t, answers.Channel()).Channel] = true
	}
	require.NoError(t, asker.Close())
	asking.Wait()
}

func TestLongQuestionsDoNotKeepAShortOneOut(t *testing.T) {
	asker, _, questions := callerOfPay(t)
	const long = 70
	for i := range long { // as from askers that were killed
		question := fmt.Sprintf(`{"id":"q%d","window":%d}`, i, time.Hour)
		require.NoError(t, asker.Redis.Publish(t.Context(), "rollcall:{default}:0:traffic:pay", question).Err())
	}
	until(t, "the caller has them", func() bool { return questions.Load() == long })
	answering(t, asker, 1)
}

func TestAProcessSaysWhichServicesFailMostOfItsCalls(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), steady)
	var well atomic.Bool
	for _, id := range []string{"a", "b"} {
		serve(t, n, id, func(w http.ResponseWriter, r *http.Request) {
			if !well.Load() {
				answer500(w, r)
			}
		})
	}
	says := func(want map[string]string) func() bool {
		return func() bool {
			processes, err := n.Processes(t.Context())
			return err == nil && len(processes) == 1 && assert.ObjectsAreEqual(want, processes[0].Failing)
		}
	}
	client := httpClient(t, n, nil)
	testbed.StartLoad(t, 1, func() error { return errOf(send(t.Context(), client, http.MethodGet, "http://pay/", nil)) })
	until(t, "it says that pay fails", says(map[string]string{"pay": "status 500"}))
	well.Store(true)
	until(t, "it says that nothing fails", says(map[string]string{}))
}
