package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// mortal is for a process whose crash a test waits to be noticed.
var mortal = rollcall.Options{TTL: 3 * time.Second}

func TestAValueThatOnlyTheProcessCanJudgeIsNeverWritten(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[struct {
			Level slog.Level `config:"log.level" default:"info"`
		}](n, "orders")
		for _, flags := range []string{"", "--dry-run", "--wait", "--rollback-on-reject", "--canary 50%", "--steps 50%"} {
			r := sh.fails(exitRejected, "nothing was written; --force", strings.Fields("config set orders log.level=verbose "+flags)...)
			assert.Contains(t, r.stderr, "log.level")
		}
		var refused ops.Result
		require.NoError(t, json.Unmarshal([]byte(sh.run("config", "set", "orders", "log.level=verbose", "--json").stdout), &refused))
		assert.False(t, refused.Written)
		require.Len(t, refused.Remarks, 1)
		assert.Contains(t, refused.Remarks[0].Error, "log.level")
		assert.Equal(t, "[]\n", sh.ok("config", "history", "orders", "--json"))
		assert.Equal(t, "null\n", sh.ok("config", "canary", "orders", "--json"))

		sh.fails(exitFailure, "key", "config", "set", "orders", "a\nb=1", "--force", "--dry-run")
		sh.ok("config", "set", "orders", "log.level=verbose", "--force")
		sh.ok("config", "set", "orders", "log.level=warn")
		sh.fails(exitRejected, "nothing was written", "config", "rollback", "orders")
	})
}

func TestAWriteSaysWhenNoProcessCheckedIt(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		b := testbed.Bind[settings](n, "app")
		assert.NotContains(t, sh.run("config", "set", "app", "limit=1").stderr, "no running process")
		require.NoError(t, b.Close())
		sh.fails(0, "no running process was there to check it", "config", "set", "app", "limit=-1")
	})
}

type rule struct {
	Percent int           `json:"percent"`
	Timeout time.Duration `json:"timeout"`
}

type slips struct {
	Rule   rule           `config:"rule" default:"{}"`
	Exact  rule           `config:"exact,strict" default:"{}"`
	Cities []string       `config:"cities" default:""`
	Opens  time.Time      `config:"opens" default:"2020-01-01T00:00:00Z"`
	Home   url.URL        `config:"home" default:"https://example.com"`
	Zone   *time.Location `config:"zone" default:"UTC"`
}

func TestWarningsArePrintedOnceAndStopNothing(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[slips](n, "app")
		testbed.Bind[slips](n, "app")
		for assignment, warning := range map[string]string{
			`rule={"percnet":50}`:            `percnet.*percent`,
			`rule={"percent":1,"percent":2}`: `percent.*twice`,
			`rule={"timeout":5}`:             `5 nanoseconds`,
			`cities=北京，上海`:                   `one item`,
			`cities=a;b`:                     `one item`,
		} {
			sh.ok("config", "rollback", "app", "0")
			r := sh.run("config", "set", "app", assignment)
			assert.Regexp(t, `^warning: .*`+warning+`.*\nwrote revision \d+\n$`, r.stderr)
			assert.Zero(t, r.code)
		}
	})
}

func TestAStrictKeyRefusesUnknownAndRepeatedFields(t *testing.T) {
	each(t, func(_ *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[slips](n, "app")
		sh.fails(exitRejected, "percnet", "config", "set", "app", `exact={"percnet":50}`)
		sh.fails(exitRejected, "twice", "config", "set", "app", `exact={"percent":1,"percent":2}`)
		sh.untouched()
	})
}

func TestValuesAsPeopleTypeThemAreWrittenWithoutAWarning(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		b := testbed.Bind[slips](n, "app")
		r := sh.run("config", "set", "app", `rule={"timeout":"5s"}`, "opens=2030-01-31 08:00:00+08:00", "home=https://example.org/a", "zone=+08:00", "--wait")
		require.Zero(t, r.code, r.stderr)
		assert.NotContains(t, r.stderr, "warning")
		now := b.Get()
		assert.Equal(t, 5*time.Second, now.Rule.Timeout)
		assert.Equal(t, "2030-01-31 08:00:00", now.Opens.In(now.Zone).Format(time.DateTime))
		assert.Equal(t, "example.org", now.Home.Host)
	})
}

func TestAProcessThatWasDeadBeforeAChangeIsNotBlamedOnIt(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		b := testbed.Bind[settings](process(t, s, "alive"), "app")
		for limit, flags := range []string{"--rollback-on-reject", "--steps 100% --bake 0s", "--canary 100% --rollback-on-reject"} {
			dead := testbed.Join(t, s, mortal)
			testbed.Bind[settings](dead, "app")
			dead.Crash()
			sh.ok(strings.Fields(fmt.Sprintf("config set app limit=%d %s", limit, flags))...)
			assert.EqualValues(t, limit, b.Get().Limit)
		}
	})
}

func TestAChangeThatKillsAProcessIsUndone(t *testing.T) {
	testbed.Slow(t)
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		testbed.Bind[settings](process(t, s, "survivor"), "app")
		dead, victim := testbed.Join(t, s, mortal), testbed.Join(t, s, rollcall.Options{TTL: 2 * mortal.TTL})
		testbed.Bind[settings](dead, "app")
		_, err := testbed.Bind[settings](victim, "app").Observe(func(now *settings) error {
			if now.Limit == 13 {
				victim.Crash()
			}
			return nil
		})
		require.NoError(t, err)
		dead.Crash()
		sh.fails(exitRejected, "rolled back, as revision 2", "config", "set", "app", "limit=13", "--rollback-on-reject")
		assert.JSONEq(t, `{}`, sh.ok("config", "export", "app"))
	})
}

func TestWritersSideBySideAllGetTheirTurn(t *testing.T) {
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		var writers sync.WaitGroup
		for i := range 6 {
			writers.Go(func() { assert.Zero(t, sh.run("config", "set", "app", fmt.Sprintf("k%d=v", i)).code) })
		}
		writers.Wait()
		assert.Equal(t, 6, strings.Count(sh.ok("config", "export", "app"), `"v"`))
	})
}

// talkative quotes a value that is not declared as secret.
type talkative struct {
	DSN   string   `config:"dsn" default:""`
	Port  int      `config:"port" default:"1"`
	Hosts []string `config:"hosts" default:""`
}

func (s *talkative) Validate() error {
	if strings.HasPrefix(s.DSN, "bad") {
		return errors.New("cannot use " + s.DSN)
	}
	return nil
}

func TestAKeyThatIsMarkedSecretShowsInNoOutput(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[talkative](n, "app")
		sh.fails(exitFailure, `did you mean "dsn"?`, "config", "set", "app", "dsn=hunter1", "--secret", "dns")
		for _, step := range []struct {
			code int
			line string
		}{
			{exitRejected, "set app dsn=bad-hunter2 --secret dsn"}, {exitFailure, "set app port=hunter3 --secret port"},
			{0, "set app hosts=hunter4;hunter5 --secret hosts --dry-run"},
			{0, "set app dsn=hunter6 --secret dsn --canary 100% --wait"}, {0, "canary app"}, {0, "get app"}, {0, "get app dsn"}, {0, "status app"},
			{0, "promote app --wait"}, {0, "history app"}, {0, "set app dsn=hunter7 --steps 100% --bake 0s"}, {0, "get app --revision 1"},
			{exitRejected, "set app dsn=bad-hunter8 --force --canary 100% --wait"}, {0, "canary app"}, {0, "status app"},
			{exitRejected, "promote app"}, {exitRejected, "promote app --force"}, {0, "abort app"},
			{exitDrift, "diff app -"}, {0, "import app - --dry-run"}, {0, "export app --format yaml"}, {0, "rollback app 0"},
		} {
			r := sh.with(`{"dsn": "hunter9"}`).run(strings.Fields("config " + step.line)...)
			assert.Equal(t, step.code, r.code, "%s: %s", step.line, r.stderr)
			for _, view := range []string{"canary", "get", "status", "history"} {
				r.stdout += sh.ok("config", view, "app", "--json")
			}
			assert.NotContains(t, r.stdout+r.stderr, "hunter", step.line)
		}
		assert.NotContains(t, n.Log.String(), "hunter")
		assert.Equal(t, "hunter6\n", sh.ok("config", "get", "app", "dsn", "--revision", "1", "--show-secrets"))
	})
}

func TestASlipInAMarkIsRefusedEvenIfForced(t *testing.T) {
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		for _, force := range []string{"", " --force"} {
			r := sh.fails(exitFailure, `did you mean "newpw"?`, strings.Fields("config set app newpw=hunter2 --secret newpq"+force)...)
			assert.NotContains(t, r.stdout+r.stderr, "--force")
			r = sh.fails(exitUsage, "--secret takes a key and no value", strings.Fields("config set app --secret token=hunter2"+force)...)
			assert.NotContains(t, r.stdout+r.stderr, "hunter2")
		}
		assert.Equal(t, "[]\n", sh.ok("config", "list", "--json"))

		sh.ok("config", "set", "app", "gone=hunter2")
		sh.ok("config", "unset", "app", "gone")
		sh.ok("config", "set", "app", "--secret", "gone")
		assert.NotContains(t, sh.ok("config", "history", "app"), "hunter2")
	})
}

func TestAKeyIsMarkedWhileTheRevisionIsRejected(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[talkative](n, "app")
		sh.fails(exitRejected, "stays written", "config", "set", "app", "dsn=bad-hunter2", "--force", "--wait")
		sh.fails(0, "marked as secret: dsn", "config", "set", "app", "--secret", "dsn")
		assert.NotContains(t, sh.ok("config", "export", "app"), "hunter2")
		sh.fails(exitRejected, "nothing was written", "config", "set", "app", "port=2", "--secret", "port")
	})
}
