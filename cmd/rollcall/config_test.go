package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type settings struct {
	Limit   int64         `config:"limit" default:"10"`
	Timeout time.Duration `config:"timeout" default:"2s"`
	Note    string        `config:"note" default:""`
	PIN     int           `config:"pin,secret" default:"777001"`
}

func (s *settings) Validate() error {
	if s.Limit < 0 {
		return errors.New("limit is negative")
	}
	return nil
}

func TestSetGetHistoryAndRollback(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		sh.fails(exitFailure, `no config "app"`, "config", "get", "app")
		b := testbed.Bind[settings](n, "app")
		r := sh.run("config", "set", "app", "limit=20", "note= a=b,c ", "-m", "why", "--wait")
		assert.Equal(t, result{0, "limit  (not set)  ->  20\nnote   (not set)  ->  \" a=b,c \"\n", r.stderr}, r)
		assert.Regexp(t, `wrote revision 1\n(0 of .*\n)?1 of 1 processes have revision 1\n$`, r.stderr)
		assert.Equal(t, " a=b,c ", b.Get().Note)
		assert.Contains(t, sh.run("config", "set", "app", "limit=20").stderr, "no change")

		sh.fails(exitFailure, `did you mean "limit"?`, "config", "set", "app", "limt=1")
		sh.fails(exitFailure, "has no unit", "config", "set", "app", "timeout=30", "--dry-run")
		sh.fails(exitUsage, "given twice", "config", "set", "app", "limit=1", "limit=2")
		assert.JSONEq(t, `{"revision": 2, "written": true, "changes": [{"key": "note", "old": " a=b,c ", "new": null}]}`,
			sh.ok("config", "unset", "app", "note", "--json", "--author", "ops"))

		assert.Equal(t, "CONFIG\napp\n", sh.ok("config", "list"))
		assert.Equal(t, `KEY      VALUE            SOURCE      TYPE      DEFAULT
limit    20               revision 1  int64     10
note     ""               not set     string
pin      <masked secret>  not set     int       <masked secret>
timeout  2s               not set     duration  2s
`, sh.ok("config", "get", "app"))
		assert.Regexp(t, `\n2 +\S+ +ops +note unset \(was " a=b,c "\)\n1 +\S+ +\S+@\S+ +limit = 20 +why\n +note = " a=b,c "\n$`, sh.ok("config", "history", "app"))

		sh.ok("config", "rollback", "app", "--wait")
		assert.Equal(t, " a=b,c ", b.Get().Note)
		sh.fails(exitFailure, "not in its history", "config", "rollback", "app", "9")
		sh.ok("config", "rollback", "app", "0", "--wait")
		assert.EqualValues(t, 10, b.Get().Limit)
		assert.Regexp(t, ` 4 +current\n$`, sh.ok("config", "status", "app"))
	})
}

func TestARejectedChange(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		b := testbed.Bind[settings](n, "app")
		testbed.Bind[struct {
			Note string `config:"note" default:""`
		}](n, "app")
		sh.ok("config", "set", "app", "limit=20")

		r := sh.fails(exitRejected, "limit is negative", "config", "set", "app", "limit=-1", "note=x", "--rollback-on-reject", "--force")
		assert.Contains(t, r.stderr, "1 of 2 processes")
		assert.Contains(t, r.stderr, "rolled back, as revision 3")
		sh.fails(exitUsage, "has been undone", "config", "rollback", "app")
		sh.fails(exitUsage, "above 0", "config", "set", "app", "limit=1", "--wait", "--timeout", "0")
		assert.JSONEq(t, `{"limit": "20"}`, sh.ok("config", "export", "app"))

		sh.fails(exitRejected, "limit is negative", "config", "set", "app", "limit=-1", "--wait", "--force")
		assert.Contains(t, sh.ok("config", "status", "app"), "rejected 4: in Validate: limit is negative")

		_, err := b.Observe(func(now *settings) error {
			if now.Limit == 13 { // someone else writes before the refusal is known
				return errors.Join(errors.New("unlucky"), n.Config("app").Set(t.Context(), "note", "theirs"))
			}
			return nil
		})
		require.NoError(t, err)
		sh.fails(exitRejected, "not rolled back: someone else has written since", "config", "set", "app", "limit=13", "--rollback-on-reject")
		assert.JSONEq(t, `{"limit": "13", "note": "theirs"}`, sh.ok("config", "export", "app"))
	})
}

func TestARejectedChangeIsUndoneThoughItsOutputIsClosed(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[settings](n, "app")
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		cmd := exec.Command(os.Args[0], "--redis", sh.url, "config", "set", "app", "limit=-1", "--rollback-on-reject", "--force")
		cmd.Env, cmd.Stdout, cmd.Stderr = []string{"ROLLCALL_TEST_AS_COMMAND=1"}, writer, writer
		assert.ErrorContains(t, errors.Join(cmd.Run(), writer.Close()), "exit status 3")
		assert.JSONEq(t, `{}`, sh.ok("config", "export", "app"))
	})
}

func TestAWaitThatTimesOutNamesWhoIsMissing(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[settings](n, "app")
		n.Link.Cut()
		host, err := os.Hostname()
		require.NoError(t, err)
		r := sh.fails(exitFailure, "no answer yet from "+host, "config", "set", "app", "limit=1", "--rollback-on-reject", "--timeout", "2s")
		assert.Contains(t, r.stderr, "revision 1 stays written")
	})
}

func TestTheDifferenceInALongValueIsShown(t *testing.T) {
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		rows := strings.Repeat("a row that stays\n", 9)
		assert.Contains(t, sh.run("config", "set", "app", "table="+rows+"price 100\nend").stderr, `config "app" is new`)
		assert.Equal(t, "table  line 10: ...price 100... (166 bytes)  ->  line 10: ...price 80... (165 bytes)\n",
			sh.ok("config", "set", "app", "table="+rows+"price 80\nend"))
		assert.Contains(t, sh.ok("config", "history", "app"), "line 10: ...price 80")
	})
}

func TestSecretsAreMaskedAndAMaskIsNeverImported(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[settings](n, "app")
		for _, line := range []string{
			"set app pin=777002", "set app pin=777x", "set app 777003", "set app db://u:777003@h?a=b", "set app pin=777x --force --wait", "status app", "history app",
			"rollback app", "unset app pin --dry-run", "get app", "get app pin", "get app pin --raw", "export app",
		} {
			for _, flags := range []string{"", " --json"} {
				r := sh.run(strings.Fields("config " + line + flags)...)
				assert.NotRegexp(t, `77700|777x`, r.stdout+r.stderr, line)
			}
		}
		sh.ok("config", "set", "app", "pin=777004", "limit=5")
		masked := sh.ok("config", "export", "app")
		sh.with(masked).ok("config", "import", "app", "-", "--prune")
		assert.Equal(t, "777004\n", sh.ok("config", "get", "app", "pin", "--show-secrets"))
		sh.with(masked).ok("config", "import", "copy", "-")
		assert.JSONEq(t, `{"limit": "5"}`, sh.ok("config", "export", "copy"))
		sh.with(sh.ok("config", "get", "app", "pin")).fails(exitFailure, "is a mask", "config", "set", "copy", "--file", "pin=-")
	})
}

func TestControlCharactersCannotActOnTheTerminal(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		const hostile = "\x1b[2J\r\a\x7f\u009b\u202e"
		n.Must(rollcall.Instance{Service: "pay", Addr: "127.0.0.1:1", Metadata: map[string]string{hostile: hostile}})
		for _, args := range [][]string{
			{"config", "set", "app", "a=" + hostile, "-m", hostile, "--author", hostile}, {"config", "get", "app"}, {"config", "get", "app", "a"},
			{"config", "history", "app"}, {"config", "export", "app"}, {"instances", "pay"}, {"invalidate", "c", hostile}, {"services", "--" + hostile},
		} {
			for _, r := range []result{sh.run(args...), sh.run(append(args, "--json")...)} {
				assert.False(t, strings.ContainsAny(r.stdout+r.stderr, strings.Replace(hostile, "[2J", "", 1)), "%q", r)
			}
		}
		sh.with(sh.ok("config", "export", "app")).ok("config", "import", "copy", "-")
		assert.Equal(t, hostile, sh.ok("config", "get", "copy", "a", "--raw"))

		n.Set("app", "binary", "\x9b")
		assert.Equal(t, "\\x9b\n", sh.ok("config", "get", "app", "binary"))
		sh.fails(exitFailure, "not UTF-8", "config", "export", "app")
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		const clean = "{\n  \"id\": 12345678901234567890123,\n  \"name\": \"é\",\n  \"list\": [1, 2]\n}"
		windows := strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n"
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "a,b.json")
		for _, saved := range []string{clean, clean + "\n", "\ufeff" + windows, utf16} {
			require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
			sh.ok("config", "set", "app", "--file", "table="+path)
			assert.Equal(t, clean, sh.ok("config", "get", "app", "table", "--raw"))
			sh.ok("config", "import", "app", path, "--prune")
			assert.JSONEq(t, `{"id": "12345678901234567890123", "name": "é", "list": "[1,2]"}`, sh.ok("config", "export", "app"))
		}

		sh.with(utf16).ok("config", "set", "other", "--file", "bytes=-", "--raw")
		assert.Equal(t, utf16, sh.ok("config", "get", "other", "bytes", "--raw"))

		before := sh.ok("config", "history", "app")
		assert.Equal(t, "name  é  ->  new\n", sh.with(`{"name": "new", "list": [1,2]}`).ok("config", "import", "app", "-", "--dry-run"))
		for text, cause := range map[string]string{
			"{\r\n \"é\": 1,\r\n \"b\" 2}": "line 3, column 6", "{} {}": "line 1, column 4", "[]": "not one JSON object", `{"a": 1, "a": 2}`: "twice",
			`{"a": null}`: "is null", "{\"a\": \"\xe9\"}": "save it as UTF-8", utf16[2:]: "save it as UTF-8", "\n": "is empty",
		} {
			sh.with(text).fails(exitFailure, cause, "config", "import", "app", "-")
		}
		sh.with("[1,\n]").fails(exitFailure, "line 2, column 1", "config", "set", "app", "a=1", "--file", "items.json=-")
		sh.with(strings.Repeat("x", 9<<20)).fails(exitFailure, "4 MiB", "config", "set", "app", "--file", "a=-")
		assert.Equal(t, before, sh.ok("config", "history", "app"))
	})
}
