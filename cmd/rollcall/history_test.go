package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestLookingIntoTheHistory(t *testing.T) {
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		sh.ok("config", "set", "app", "a=1", "b=1")
		sh.ok("config", "set", "app", "a=2", "c=2")
		sh.ok("config", "unset", "app", "b")

		assert.Regexp(t, `COMMENT\n2 .* a = 2 \(was 1\)\n1 .* a = 1\n$`, sh.ok("config", "history", "app", "--key", "a"))
		assert.Regexp(t, `COMMENT\n3 .* b unset \(was 1\)\n2 .* c = 2\n1 .* b = 1\n$`, sh.ok("config", "history", "app", "--key", "b", "--key", "c", "--since", "1h"))
		assert.Equal(t, "[]\n", sh.ok("config", "history", "app", "--since", "2999-01-01", "--json"))
		sh.fails(exitUsage, "--since takes", "config", "history", "app", "--since", "01/02/2030")

		assert.Regexp(t, `DEFAULT\na +1 +revision 1\nb +1 +revision 1\n$`, sh.ok("config", "get", "app", "--revision", "1"))
		assert.Equal(t, "1\n", sh.ok("config", "get", "app", "b", "--revision", "2"))
		sh.fails(exitFailure, `no key "c"`, "config", "get", "app", "c", "--revision", "1")
		sh.fails(exitFailure, "not in its history", "config", "get", "app", "--revision", "4")
	})
}

func TestSinceAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	want := time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{"48h", "-48h", "2d", " 2030-01-31 ", "2030-01-31T00:00:00Z", "2030-01-31 08:00:00+08:00"} {
		got, ok := parseSince(text, want.AddDate(0, 0, 2))
		assert.True(t, ok && got.Equal(want), "%q gave %v", text, got)
	}
	for _, text := range []string{"", "2", "d", "2030-01-31 08:00"} {
		_, ok := parseSince(text, want)
		assert.False(t, ok, text)
	}
}

func TestAKeyCanBeMarkedSecretAfterwards(t *testing.T) {
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		sh.ok("config", "set", "app", "dsn=hunter1")
		sh.ok("config", "set", "app", "dsn=hunter2")
		assert.Contains(t, sh.run("config", "set", "app", "--secret", "dsn").stderr, "marked as secret: dsn")
		assert.NotContains(t, sh.ok("config", "history", "app")+sh.ok("config", "history", "app", "--json")+sh.ok("config", "get", "app", "--revision", "1"), "hunter")
		assert.Contains(t, sh.ok("config", "history", "app", "--show-secrets"), "dsn = hunter2 (was hunter1)")
	})
}

func TestAMisspelledConfigIsPointedOutAndCanBeDeleted(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[settings](n, "orders")
		sh.fails(exitFailure, `did you mean "orders"?`, "config", "get", "ordres")
		sh.fails(0, `did you mean "orders"?`, "config", "set", "ordres", "limit=1")
		assert.NotContains(t, sh.run("config", "set", "billing", "limit=1").stderr, "did you mean")

		assert.Equal(t, "deleted config ordres\n", sh.ok("config", "delete", "ordres"))
		assert.Equal(t, "CONFIG\nbilling\norders\n", sh.ok("config", "list"))
		sh.fails(exitFailure, `no config "ordres"`, "config", "delete", "ordres")
		sh.fails(0, `did you mean "orders"?`, "config", "set", "ordres", "limit=1")
		sh.fails(exitFailure, "bind", "config", "delete", "orders")
	})
}

func TestAnUndoByTheFirstReleaseIsNotRolledBack(t *testing.T) {
	each(t, func(_ *testing.T, sh shell, _ *testbed.Node) {
		sh.ok("config", "set", "app", "a=bad")
		sh.ok("config", "unset", "app", "a", "-m", "undo the rejected revision 1")
		sh.fails(exitUsage, "revision 1 was rejected and has been undone", "config", "rollback", "app")
	})
}
