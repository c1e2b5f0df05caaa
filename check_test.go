package rollcall_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A span has keys that are valid only together.
type span struct {
	Min int `config:"min" default:"0"`
	Max int `config:"max" default:"10"`
}

func (s *span) Validate() error {
	if s.Min > s.Max {
		return fmt.Errorf("min %d is above max %d", s.Min, s.Max)
	}
	return nil
}

// checked is Check, asked again if the machine was too busy for an answer in time.
func checked(t *testing.T, cfg *rollcall.Config, change rollcall.Change) (verdicts []rollcall.Verdict, err error) {
	t.Helper()
	until(t, "all answer", func() bool {
		verdicts, err = cfg.Check(t.Context(), change)
		return !slices.ContainsFunc(verdicts, func(v rollcall.Verdict) bool { return !v.Answered })
	})
	return verdicts, err
}

func TestCheckAsksTheProcessesAndWritesNothing(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
		cfg := operator.Config("app")
		verdicts, err := cfg.Check(t.Context(), setting("limit", "-1"))
		require.NoError(t, err, "nobody to ask")
		assert.Empty(t, verdicts)
		assert.Empty(t, s.Keys())

		b := testbed.Bind[settings](n, "app")
		testbed.Bind[settings](join(t, s, eventsOnly), "app")
		before, limits := b.Get(), limitsOf(t, b)
		verdicts, err = checked(t, cfg, setting("limit", "-1"))
		require.ErrorIs(t, err, rollcall.ErrRejected)
		assert.Equal(t, 2, strings.Count(err.Error(), "limit is negative"))
		require.Len(t, verdicts, 2)
		for i, reported := range status(t, operator, "app") {
			assert.Equal(t, rollcall.Verdict{BindingID: reported.ID, Host: reported.Host, Answered: true, Error: "in Validate: limit is negative"}, verdicts[i])
		}
		assert.ErrorContains(t, errOf(checked(t, cfg, setting("limit", "-666"))), "panic")
		assert.NoError(t, errOf(checked(t, cfg, setting("limit", "20"))))
		assert.NoError(t, errOf(checked(t, cfg, rollcall.Change{})))

		assert.Zero(t, operator.Read("app").Revision)
		assert.Same(t, before, b.Get())
		assert.Equal(t, []int{10}, limits())
		assert.Zero(t, n.Stats().RejectedRevisions)
		assert.Empty(t, n.Log.String())
	})
}

func TestCheckGivesApplysErrorsAndKeepsARequiredKey(t *testing.T) {
	type database struct {
		DSN   string `config:"dsn"`
		Conns int    `config:"conns" default:"1"`
	}
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		cfg := n.Config("app")
		n.Set("app", "dsn", "x", "conns", "2")
		b := testbed.Bind[database](n, "app")
		assert.ErrorIs(t, errOf(cfg.Check(t.Context(), setting("cons", "1"))), rollcall.ErrUnknownKey)
		assert.ErrorIs(t, errOf(cfg.Check(t.Context(), setting("conns", "x"))), rollcall.ErrInvalid)
		assert.ErrorIs(t, errOf(cfg.Check(t.Context(), rollcall.Change{IfVersion: "other"})), rollcall.ErrConflict)
		assert.ErrorIs(t, errOf(checked(t, cfg, rollcall.Change{Delete: []string{"dsn"}, Force: true})), rollcall.ErrRejected)

		require.NoError(t, b.Close())
		assert.NoError(t, errOf(cfg.Check(t.Context(), rollcall.Change{Delete: []string{"conns"}})))
		assert.ErrorIs(t, errOf(cfg.Check(t.Context(), rollcall.Change{Delete: []string{"dsn"}})), rollcall.ErrInvalid, "also with none running")
	})
}

func TestCheckListsADeadProcessAndHearsOneWithoutAStatus(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		operator, dead := join(t, s, eventsOnly), join(t, s, eventsOnly)
		testbed.Bind[settings](dead, "app")
		dead.Crash()
		verdicts, err := operator.Config("app").Check(t.Context(), setting("limit", "-1"))
		require.NoError(t, err)
		require.Len(t, verdicts, 1)
		assert.False(t, verdicts[0].Answered)

		testbed.Bind[settings](join(t, s, eventsOnly), "app")
		until(t, "it refuses", func() bool {
			s.Do("DEL", key("statuses:app"))
			return errOf(operator.Config("app").Check(t.Context(), setting("limit", "-1"))) != nil
		})
	})
}

func TestChecksRunSideBySideOnTheNewestRevision(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, eventsOnly)
		testbed.Bind[span](join(t, s, eventsOnly), "app")
		operator.Set("app", "max", "4")
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() {
				_, err := checked(t, operator.Config("app"), setting("min", fmt.Sprint(i)))
				if i > 4 {
					assert.ErrorContains(t, err, fmt.Sprintf("min %d is above max 4", i))
				} else {
					assert.NoError(t, err)
				}
			})
		}
		wg.Wait()
	})
}

func TestCheckBesideACanary(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		cfg := n.Config("app")
		testbed.Bind[span](n, "app")
		k := startCanary(t, cfg, everyone, "max", "5")
		require.NoError(t, k.Wait(t.Context()))
		verdicts, err := checked(t, cfg, setting("min", "7"))
		require.NoError(t, err)
		assert.Equal(t, []string{"this process would leave the canary: in Validate: min 7 is above max 5"}, verdicts[0].Warnings)
		verdicts, err = checked(t, cfg, setting("min", "7", "max", "8"))
		require.NoError(t, err)
		assert.Empty(t, verdicts[0].Warnings, "that write would end it")
		assert.NoError(t, k.Wait(t.Context()))
	})
}

func TestALargeCheckIsNotSentInline(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, eventsOnly), join(t, s, eventsOnly)
		testbed.Bind[settings](n, "app")
		var oversized atomic.Bool
		n.Link.Intercept(func(f redistest.Frame) {
			oversized.CompareAndSwap(false, len(f.Text) > 65<<10)
			f.Forward()
		})
		_, err := checked(t, operator.Config("app"), setting("greeting", strings.Repeat("x", 300_000), "limit", "-1"))
		assert.ErrorContains(t, err, "limit is negative")
		assert.False(t, oversized.Load())
		assert.NotContains(t, fmt.Sprint(s.Keys()), "question")
	})
}

func TestCheckWarnsOfWhatIsProbablyNotMeant(t *testing.T) {
	type rule struct {
		Percent int `json:"percent"`
	}
	type rules struct {
		Loose  rule     `config:"loose" default:"{}"`
		Strict rule     `config:"strict,strict" default:"{}"`
		Cities []string `config:"cities" default:""`
	}
	t.Parallel()
	n := join(t, redistest.Mini(t), eventsOnly)
	cfg := n.Config("app")
	testbed.Bind[rules](n, "app")
	warnings := func(pairs ...string) string {
		verdicts, err := checked(t, cfg, setting(pairs...))
		require.NoError(t, err)
		return strings.Join(verdicts[0].Warnings, "\n")
	}
	assert.Regexp(t, `^key "loose": .*percnet.*percent`, warnings("loose", `{"percnet": 50}`))
	assert.Contains(t, warnings("cities", "北京，上海"), `key "cities"`)
	assert.ErrorIs(t, errOf(checked(t, cfg, setting("strict", `{"percnet": 50}`))), rollcall.ErrRejected)
	n.Set("app", "loose", `{"note": 1}`)
	assert.Empty(t, warnings("loose", `{"note": 2, "percent": 50}`), "the current value has that field already")
}

func TestSecretsAreInNoVerdictWarningOrCanaryStatus(t *testing.T) {
	type unmarked struct {
		PIN   int      `config:"pin" default:"0"`
		Hosts []string `config:"hosts" default:""`
	}
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		var said strings.Builder
		say := func(verdicts []rollcall.Verdict, err error) { fmt.Fprintln(&said, verdicts, err) }

		cfg := n.Config("app")
		testbed.Bind[vault](n, "app")
		say(checked(t, cfg, setting("dsn", "invalid hunter2")))
		say(checked(t, cfg, setting("keys", `{"hunter2": 1, "hunter2": 2}`)))
		k := startCanary(t, cfg, everyone, "dsn", "invalid hunter2")
		fmt.Fprintln(&said, k.Wait(t.Context()), errOf(k.Promote(t.Context())), status(t, n, "app"))

		cfg = n.Config("other")
		testbed.Bind[unmarked](n, "other")
		change := setting("hosts", "hunter2;hunter2")
		change.Secrets = []string{"hosts", "pin"}
		say(checked(t, cfg, change))
		change.Set["pin"] = "hunter2"
		say(checked(t, cfg, change))
		say(nil, errOf(cfg.StartCanary(t.Context(), change, everyone)))
		change.Force = true
		say(checked(t, cfg, change))
		assert.False(t, n.Read("other").Entries["pin"].Secret, "a check marks nothing")
		k, err := cfg.StartCanary(t.Context(), change, everyone)
		require.NoError(t, err)
		fmt.Fprintln(&said, k.Wait(t.Context()), status(t, n, "other"))

		assert.NotContains(t, said.String()+n.Log.String(), "hunter2")
		for _, part := range []string{"[secret]", `key "keys"`, `key "hosts"`, "the secret value does not parse"} {
			assert.Contains(t, said.String(), part)
		}
	})
}
