package rollcall_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// refuses waits until a check of a change is refused for reason.
func refuses(t *testing.T, cfg *rollcall.Config, change rollcall.Change, reason string) {
	t.Helper()
	until(t, "a check says "+reason, func() bool { return strings.Contains(fmt.Sprint(errOf(cfg.Check(t.Context(), change))), reason) })
}

func TestCheckFailsInAnOutageAndHearsThoseThatReturnAfterIt(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, steady), join(t, s, steady)
		cfg := operator.Config("app")
		testbed.Bind[settings](n, "app")
		operator.Link.Cut()
		cutOff(t, s, n)
		_, err := cfg.Check(t.Context(), setting("limit", "-1"))
		require.Error(t, err)
		require.NotErrorIs(t, err, rollcall.ErrRejected)

		operator.Link.Restore()
		until(t, "the operator is back", func() bool { return errOf(cfg.Read(t.Context())) == nil })
		var questions atomic.Int32
		operator.Link.Intercept(func(f redistest.Frame) {
			if f.Is("evalsha") && strings.Contains(f.Text, "question:") {
				questions.Add(1)
			}
			f.Forward()
		})
		outcome := make(chan error, 1)
		go func() { outcome <- errOf(cfg.Check(t.Context(), setting("limit", "-1"))) }()
		until(t, "it asks again, or ends", func() bool { return questions.Load() >= 2 || len(outcome) > 0 })
		n.Link.Restore()
		assert.ErrorContains(t, testbed.Receive(t, outcome), "limit is negative")
	})
}

func TestCheckWaitsOnlyOnceForAFleetThatHasDied(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, steady), join(t, s, brief)
		testbed.Bind[settings](n, "app")
		n.Crash()
		until(t, "its status lapses", func() bool { return len(status(t, operator, "app")) == 0 })
		verdicts, err := operator.Config("app").Check(t.Context(), setting("limit", "-1"))
		require.NoError(t, err)
		assert.Empty(t, verdicts)
		assert.NotContains(t, s.Keys(), key("statuses:app"))
	})
}

func TestLayersAndChecksLastThroughAWipeAndARewindThatEndACanary(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*server){"wipe": func(s *server) { s.Do("FLUSHALL") }, "rewind": (*server).Restart} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := redistest.Real(t)
			operator, n := join(t, s, steady), join(t, s, steady)
			app, common := operator.Config("app"), operator.Config("common")
			b := bindOver[span](t, n, "", "common")
			operator.Set("common", "max", "20")
			s.Do("SAVE")
			require.NoError(t, common.Wait(t.Context(), operator.Set("common", "max", "60")))
			require.NoError(t, app.Wait(t.Context(), operator.Set("app", "min", "50")))
			k := startCanary(t, common, everyone, "max", "70")
			require.NoError(t, k.Wait(t.Context()))

			lose(s)
			until(t, "the canary ends", func() bool { return *b.Get() == span{50, 60} })
			refuses(t, common, setting("max", "40"), "min 50 is above max 40")
			refuses(t, app, setting("min", "65"), "min 65 is above max 60")
			until(t, "both are written back, and reported on", func() bool {
				return operator.Read("common").Entries["max"].Value == "60" && operator.Read("app").Entries["min"].Value == "50" &&
					len(status(t, operator, "common")) == 1
			})
			assert.ErrorIs(t, errOf(k.Promote(t.Context())), rollcall.ErrConflict)
			assert.Zero(t, n.Stats().RejectedRevisions, "no layer went back alone")

			k = startCanary(t, common, everyone, "max", "80")
			require.NoError(t, k.Wait(t.Context()))
			require.NoError(t, errOf(k.Promote(t.Context())))
			assert.Equal(t, span{50, 80}, *b.Get())
		})
	}
}

func TestACanaryThatSurvivesARewindGoesOnOverWhatIsWrittenBack(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	operator, n := join(t, s, steady), join(t, s, inZone("b", steady))
	cfg := operator.Config("app")
	target, other := testbed.Bind[settings](n, "app"), testbed.Bind[settings](join(t, s, steady), "app")
	operator.Set("app", "limit", "15")
	k := startCanary(t, cfg, zoneB, "limit", "20")
	require.NoError(t, k.Wait(t.Context()))
	s.Do("SAVE")
	require.NoError(t, cfg.Wait(t.Context(), operator.Set("app", "greeting", "hi")))
	limits := limitsOf(t, target)

	s.Restart()
	until(t, "it is written back", func() bool {
		state, err := cfg.Read(t.Context())
		return err == nil && state.Entries["greeting"].Value == "hi"
	})
	require.NoError(t, k.Wait(t.Context()))
	assert.Equal(t, 15, other.Get().Limit)
	require.NoError(t, errOf(k.Promote(t.Context())))
	limitBecomes(t, other, 20)
	assert.Equal(t, []int{20}, limits())
}

func TestAPromotionThatRedisLosesIsWrittenBack(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator := join(t, s, steady)
		cfg, b := operator.Config("app"), testbed.Bind[settings](join(t, s, steady), "app")
		revision, err := startCanary(t, cfg, everyone, "limit", "20").Promote(t.Context())
		require.NoError(t, err)
		require.NoError(t, cfg.Wait(t.Context(), revision))
		limits := limitsOf(t, b)
		s.Do("FLUSHALL")
		until(t, "it is back", func() bool { return operator.Read("app").Entries["limit"].Value == "20" })
		assert.Equal(t, []int{20}, limits())
	})
}

func TestACanaryWaitsForATargetThatWasCutOffAndItsAbortReachesOne(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		operator, n := join(t, s, steady), join(t, s, steady)
		b := testbed.Bind[settings](n, "app")
		k := startCanary(t, operator.Config("app"), everyone, "limit", "20")
		require.NoError(t, k.Wait(t.Context()))

		cutOff(t, s, n)
		outcome, poll := throughPolls(t, operator, k.Wait)
		poll()
		require.Empty(t, outcome)
		n.Link.Restore()
		require.NoError(t, testbed.Receive(t, outcome))

		cutOff(t, s, n)
		require.NoError(t, k.Abort(t.Context()))
		assert.Equal(t, 20, b.Get().Limit)
		n.Link.Restore()
		limitBecomes(t, b, 10)
	})
}

func TestOnlyStableValuesReachTheStateDir(t *testing.T) {
	t.Setenv("UNSAVED_TIMEOUT", "987654s")
	s, opts := redistest.Mini(t), steady
	opts.StateDir = t.TempDir()
	operator, n := join(t, s, steady), join(t, s, opts)
	b := bindOver[settings](t, n, "UNSAVED_", "common")
	require.NoError(t, errOf(n.Config("app").Watch(t.Context())))
	for config, pair := range map[string][]string{"app": {"greeting", "of a canary"}, "common": {"limit", "123456789"}} {
		require.NoError(t, startCanary(t, operator.Config(config), everyone, pair...).Wait(t.Context()))
		require.NoError(t, operator.Config(config).Wait(t.Context(), operator.Set(config, "timeout", "4321ms")))
	}
	require.NoError(t, errOf(checked(t, operator.Config("app"), setting("greeting", "only checked"))))
	require.Equal(t, settings{123456789, 987654 * time.Second, "of a canary"}, *b.Get())
	require.NoError(t, n.Refresh(t.Context())) // Wait tells of the binding, and the watch comes after it
	require.NoError(t, n.Close())

	files, err := filepath.Glob(filepath.Join(opts.StateDir, "*"))
	require.NoError(t, err)
	var saved []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		saved = slices.Concat(saved, content)
	}
	assert.Equal(t, 3, strings.Count(string(saved), "4321ms"), "in the files of two layers and a watch")
	for _, text := range []string{"of a canary", "123456789", "987654s", "only checked"} {
		assert.NotContains(t, string(saved), text)
	}

	// Nor does a process that starts from them give those to a Redis that is empty.
	s.Do("FLUSHALL")
	b = bindOver[settings](t, join(t, s, opts), "", "common")
	assert.Equal(t, settings{10, 4321 * time.Millisecond, "hello"}, *b.Get())
	assert.Nil(t, runningCanary(t, operator.Config("app")))
}

func TestAProcessOnSavedValuesAnswersChecksAndTakesACanaryThatMendsItsConfig(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		opts := steady
		opts.StateDir = t.TempDir()
		operator, n := join(t, s, steady), join(t, s, opts)
		cfg := operator.Config("app")
		operator.Set("app", "limit", "20")
		testbed.Bind[settings](n, "app")
		require.NoError(t, n.Close())
		operator.Set("app", "limit", "-1")

		b := testbed.Bind[settings](join(t, s, opts), "app")
		require.Equal(t, 20, b.Get().Limit)
		assert.ErrorContains(t, errOf(checked(t, cfg, setting("greeting", "hi"))), "limit is negative", "that would not mend it")
		require.NoError(t, errOf(checked(t, cfg, setting("limit", "30"))))
		revision, err := startCanary(t, cfg, everyone, "limit", "30").Promote(t.Context())
		require.NoError(t, err)
		require.NoError(t, cfg.Wait(t.Context(), revision))
		assert.Equal(t, 30, b.Get().Limit)
		assert.NoError(t, b.Err())
	})
}

// A login quotes values that it does not declare as secret.
type login struct {
	Password string `config:"password" default:""`
	Tries    int    `config:"tries" default:"1"`
}

func (l *login) Validate() error {
	if l.Tries < 0 {
		return fmt.Errorf("cannot try %s so often", l.Password)
	}
	return nil
}

func TestAMarkedSecretStaysHiddenInAnOverrideACanaryAndAfterAWipe(t *testing.T) {
	t.Setenv("LOGIN_PASSWORD", "hunter2-override")
	s := redistest.Mini(t)
	operator, n := join(t, s, steady), join(t, s, steady)
	cfg := operator.Config("app")
	bindOver[login](t, n, "LOGIN_", "common")
	b := bindOver[login](t, n, "", "common")
	_, err := b.Observe(func(l *login) error {
		if l.Tries == 13 {
			return fmt.Errorf("%s was refused", l.Password)
		}
		return nil
	})
	require.NoError(t, err)
	change := setting("password", "hunter2-shared")
	change.Secrets = []string{"password"}
	revision, err := operator.Config("common").Apply(t.Context(), change)
	require.NoError(t, err)
	require.NoError(t, operator.Config("common").Wait(t.Context(), revision))

	var said strings.Builder
	provoke := func() {
		until(t, "both report", func() bool {
			return len(status(t, operator, "app")) == 2 && operator.Read("app").Entries["password"].Secret
		})
		verdicts, err := checked(t, cfg, setting("tries", "-1"))
		require.ErrorContains(t, err, "cannot try [secret]")
		k := startCanary(t, cfg, everyone, "password", "hunter2-canary", "tries", "13")
		refusal := k.Wait(t.Context())
		require.ErrorContains(t, refusal, "[secret] was refused")
		fmt.Fprintln(&said, verdicts, err, refusal, b.Err(), status(t, operator, "app"))
		require.NoError(t, k.Abort(t.Context()))
	}
	provoke()
	s.Do("FLUSHALL")
	provoke()
	assert.NotContains(t, said.String()+n.Log.String(), "hunter2")
}
