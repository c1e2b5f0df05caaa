package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// asUser runs the line that rollcall acl prints, and returns a shell of that user.
func asUser(sh shell, s *redistest.Server, user string, flags ...string) shell {
	words := strings.Fields(sh.ok(append([]string{"acl", user}, flags...)...))
	require.Equal(sh.t, []string{"ACL", "SETUSER", user}, words[:3])
	s.SetUser(user, "pw", words[3:])
	sh.url = strings.Replace(sh.url, "//", "//"+user+":pw@", 1)
	return sh
}

func TestTheCommandKeepsToTheRightsThatACLPrints(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	s.NeedsSelectors()
	admin := shell{t: t, url: "redis://" + s.Addr + "/3"}
	admin.ok("config", "set", "billing", "a=1")
	admin.ok("config", "set", "company", "a=1")
	assert.Contains(t, admin.ok("doctor"), "may read and change every config")

	pipeline := asUser(admin, s, "orders-ci", "--write", "orders*", "--routes")
	pipeline.ok("config", "set", "orders", "a=1", "--wait")
	pipeline.with("a: 2\n").ok("config", "import", "orders", "-", "--format", "yaml")
	pipeline.ok("config", "rollback", "orders")
	pipeline.ok("config", "set", "rollcall.routes", "pay.timeout=2s")
	pipeline.fails(exitFailure, "NOPERM", "config", "set", "billing", "a=2")
	assert.Contains(t, pipeline.ok("doctor"), "may change 1 (orders), only read none, and not read 2 (billing, company). It may change the routes")
	assert.Contains(t, pipeline.ok("status"), "2 configs that this Redis user may not read")

	service := asUser(admin, s, "orders", "--bind", "orders*", "--bind", "company")
	assert.Contains(t, service.ok("config", "get", "company"), "a")
	service.fails(exitFailure, "NOPERM) to write this config", "config", "set", "orders", "a=2")
	service.fails(exitFailure, "NOPERM", "config", "get", "billing")
	assert.Contains(t, service.ok("doctor"), "may change none, only read 2 (company, orders), and not read 1 (billing). It follows the routes")

	// The line takes away what an earlier one gave.
	asUser(admin, s, "orders-ci", "--bind", "orders").fails(exitFailure, "NOPERM", "config", "set", "orders", "a=3")
}

func TestACLNeedsNoRedisAndRefusesWhatALineCannotHold(t *testing.T) {
	t.Parallel()
	sh := shell{t: t, url: "redis://" + redistest.Mini(t).Addr}
	var printed struct {
		User  string
		Rules []string
	}
	require.NoError(t, json.Unmarshal([]byte(sh.ok("--json", "acl", "orders", "--bind", "orders")), &printed))
	assert.Equal(t, "ACL SETUSER "+printed.User+" "+strings.Join(printed.Rules, " ")+"\n", sh.ok("acl", "orders", "--bind", "orders"))
	assert.Contains(t, sh.run("acl", "orders", "--bind", "a,b").stderr, "repeat the flag")

	sh.fails(exitUsage, "quote a *", "acl", "orders", "--bind", "orders.go", "orders_test.go")
	sh.fails(exitUsage, "choose another name", "acl", "default")
	sh.fails(exitUsage, "is empty", "acl", "orders", "--bind", "")
	sh.fails(exitUsage, "is empty", "-n", "", "acl", "orders")
	for _, name := range []string{"a ~*", "a)", "a\nFLUSHALL", `a"`} {
		sh.fails(exitUsage, "config ", "acl", "orders", "--write", name)
		sh.fails(exitUsage, "user ", "acl", name)
		sh.fails(exitUsage, "namespace ", "-n", name, "acl", "orders")
	}
}

func TestStatusNamesTheValuesThatOnlyProcessesHave(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	s.NeedsSelectors()
	admin := shell{t: t, url: "redis://" + s.Addr}
	admin.ok("config", "set", "orders", "limit=20")
	opts, err := redis.ParseURL(asUser(admin, s, "orders", "--bind", "orders").url)
	require.NoError(t, err)
	testbed.Bind[podSettings](testbed.On(t, redis.NewClient(opts), testbed.Steady), "orders")

	s.Do("FLUSHALL")
	reports := func() bool {
		return strings.Contains(admin.run("status").stdout, "only in the memory of 1 process: limit")
	}
	redistest.Until(t, "the loss is reported", reports)
	admin.ok("config", "set", "orders", "limit=20")
	redistest.Until(t, "the report ends", func() bool { return !reports() })
}

func TestEncryptionRoutesAndTheRecordWorkUnderTheRights(t *testing.T) {
	t.Parallel()
	testbed.Slow(t)
	s, dir := redistest.Real(t), t.TempDir()
	s.NeedsSelectors()
	admin, keyFile := shell{t: t, url: "redis://" + s.Addr}, filepath.Join(dir, "orders.key")
	pipeline := asUser(admin, s, "orders-ci", "--write", "orders", "--routes")
	opts, err := redis.ParseURL(asUser(admin, s, "orders", "--bind", "orders").url)
	require.NoError(t, err)
	public := strings.TrimSpace(admin.ok("keygen", keyFile))

	pipeline.ok("config", "set", "orders", "table=first", "--secret", "table")
	withKey := testbed.Steady
	withKey.DecryptionKeyFile = keyFile
	service := testbed.On(t, redis.NewClient(opts), withKey)
	binding := testbed.Bind[podSettings](service, "orders")
	pipeline.ok("config", "encrypt", "orders", "--to", public)
	pipeline.ok("config", "set", "orders", "table=second", "--wait")
	assert.Equal(t, "second", binding.Get().Table)
	assert.NotContains(t, s.Do("HGETALL", "rollcall:{default}:config:orders").String(), "second")

	service.Must(rollcall.Instance{Service: "pay", Addr: "127.0.0.1:1"})
	_, err = service.Pick(t.Context(), "pay")
	require.NoError(t, err)
	pipeline.ok("route", "pay", "timeout=2s", "--wait")
	assert.Regexp(t, `(?s)orders.*table.*pay\.timeout`, pipeline.ok("events"))
	assert.NotRegexp(t, `object[ :]rollcall`, s.Do("ACL", "LOG").String())

	saved := filepath.Join(dir, "snapshot")
	admin.ok("snapshot", saved)
	s.Do("FLUSHALL")
	service.Logs("may not write them back")
	assert.Equal(t, "second", binding.Get().Table)
	admin.ok("restore", saved)
	pipeline.ok("config", "set", "orders", "table=third", "--wait")
	redistest.Until(t, "the service has the secret", func() bool { return binding.Get().Table == "third" })
	assert.NotContains(t, s.Do("HGETALL", "rollcall:{default}:config:orders").String(), "third", "the restored config is still encrypted")
}

func TestAConfinedProcessRefusesAPlainSecretWhileRedisLacksTheRecipients(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	s.NeedsSelectors()
	admin := shell{t: t, url: "redis://" + s.Addr}
	key := admin.keygen()
	admin.ok("config", "encrypt", "orders", "--to", key.public)
	admin.ok("config", "set", "orders", "password=first", "--secret", "password")
	opts, err := redis.ParseURL(asUser(admin, s, "orders", "--bind", "orders").url)
	require.NoError(t, err)
	service := testbed.On(t, redis.NewClient(opts), key.holding())
	binding := testbed.Bind[login](service, "orders")

	s.Do("FLUSHALL")
	redistest.Until(t, "the loss is reported, and the binding is listed again", func() bool {
		statuses, _ := service.Config("orders").Status(t.Context())
		return len(statuses) > 0 && strings.Contains(admin.run("status").stdout, "config encrypt before you set them again")
	})
	admin.fails(exitRejected, "would be stored in plain text", "config", "set", "orders", "password=second")
	admin.ok("config", "set", "orders", "greeting=hi")

	admin.ok("config", "encrypt", "orders", "--to", key.public)
	admin.ok("config", "set", "orders", "password=second", "--secret", "password")
	redistest.Until(t, "the service has the secret", func() bool { return binding.Get().Password == "second" })
	assert.NotContains(t, s.Do("HGETALL", "rollcall:{default}:config:orders").String(), "second")
}
