package doctor

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A report holds findings by check.
type report map[string]Finding

func examine(t *testing.T, rdb redis.UniversalClient) report {
	t.Helper()
	defer func() { _ = rdb.Close() }()
	findings, err := Examine(t.Context(), rdb, "prod")
	require.NoError(t, err)
	r := report{}
	for _, f := range findings {
		r[f.Check] = f
	}
	return r
}

func (r report) at(level Level) (checks []string) {
	for check, f := range r {
		if f.Level == level {
			checks = append(checks, check)
		}
	}
	slices.Sort(checks)
	return checks
}

func dial(s *redistest.Server) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1})
}

// documentedRules returns the ACL of docs/operations.md, and what a Cluster adds.
func documentedRules(t *testing.T) (rules, forCluster string) {
	page, err := os.ReadFile("../../../docs/operations.md")
	require.NoError(t, err)
	found := regexp.MustCompile(`(?m)^ACL SETUSER .* resetchannels (.*)$[^+]*^(\+.*)$`).FindSubmatch(page)
	require.NotNil(t, found)
	return string(found[1]), string(found[2])
}

func setUser(s *redistest.Server, rules string) {
	args := []any{"ACL", "SETUSER", "app", "reset", "on", ">pw", "resetchannels"}
	for rule := range strings.FieldsSeq(rules) {
		args = append(args, rule)
	}
	s.Do(args...)
}

func dialAs(s *redistest.Server, rules string) *redis.Client {
	setUser(s, rules)
	return redis.NewClient(&redis.Options{Addr: s.Addr, Username: "app", Password: "pw"})
}

func TestAWellSetServerHasNoFault(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t, "appendonly yes", "maxmemory 1gb")
	r := examine(t, dial(s))
	assert.Len(t, r.at(OK), 11, r)
	assert.Empty(t, s.Keys())
}

func TestWhatTheServerWillNotTellIsUnknown(t *testing.T) {
	t.Parallel()
	rules, _ := documentedRules(t)
	untold := []string{"buffers", "clients", "eviction", "memory", "persistence", "server"}
	s, mini := redistest.Real(t), redistest.Mini(t)
	for _, rdb := range []*redis.Client{dialAs(s, strings.ReplaceAll(rules, "rollcall:*", "rollcall:{prod}:*")), dial(mini)} {
		r := examine(t, rdb)
		assert.Equal(t, untold, r.at(Unknown))
		assert.Equal(t, []string{"channels", "commands", "failover", "rights", "writes"}, r.at(OK))
	}
	assert.Empty(t, append(s.Keys(), mini.Keys()...))
	assert.Equal(t, []string{"buffers"}, examine(t, dialAs(s, rules+" +info")).at(Unknown))
	assert.Equal(t, []string{"clients", "server"}, examine(t, dialAs(s, rules+" +config|get")).at(Unknown))
}

func TestWhatIsDeniedIsNamedAndNothingIsLeftBehind(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	rules, _ := documentedRules(t)
	for _, c := range []struct{ edit, check, found string }{
		{"-time -hsetnx", "commands", ": HSETNX, TIME."},
		{"-del", "commands", ": DEL. Without that"},
		{"-hdel -zrem -srem", "commands", ": HDEL, SREM, ZREM."},
		{"-eval", "commands", ": EVAL. Without that"},
		{"-evalsha", "commands", ": EVALSHA."},
		{"-ping", "commands", ": PING."},
		{"resetkeys ~rollcall:{staging}:*", "commands", "may not use the keys rollcall:{prod}:*"},
		{"resetchannels", "channels", "SUBSCRIBE is denied on the channels rollcall:{prod}:*"},
		{"-publish", "channels", "PUBLISH is denied"},
		{"-unsubscribe", "channels", "UNSUBSCRIBE is denied"},
	} {
		r := examine(t, dialAs(s, rules+" "+c.edit))
		assert.Equal(t, []string{c.check}, r.at(Broken), c.edit)
		assert.Contains(t, r[c.check].Found, c.found)
		assert.True(t, strings.HasSuffix(r[c.check].Advice, rules), r[c.check].Advice)
		assert.Empty(t, s.Keys(), c.edit)
	}
}

func TestRenamedCommands(t *testing.T) {
	t.Parallel()
	r := examine(t, dial(redistest.Real(t, `rename-command CONFIG ""`, `rename-command TIME ""`)))
	assert.Contains(t, r["commands"].Found, ": TIME.")
	assert.Equal(t, []string{"buffers"}, r.at(Unknown))
}

func TestRiskySettings(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t, "maxmemory 32mb", "maxmemory-policy allkeys-lru", "client-output-buffer-limit pubsub 256kb 0 0")
	r := examine(t, dial(s))
	assert.Equal(t, []string{"buffers", "eviction", "memory", "persistence"}, r.at(Risk))
	assert.Contains(t, r["persistence"].Found, "Nothing is saved")
	assert.Contains(t, r["memory"].Found, "of 32.0 MiB")
	s.Do("CONFIG", "SET", "save", "3600 1")
	assert.Contains(t, examine(t, dial(s))["persistence"].Found, "after the last snapshot")
}

func TestJudgements(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		finding Finding
		level   Level
		found   string
	}{
		{facts{"redis_version": "6.0.16"}.version(), Broken, "Redis 6.0.16 is too old"},
		{facts{"redis_version": "10.0.1"}.version(), OK, "Redis 10.0.1"},
		{facts{"redis_version": "7.2.4", "valkey_version": "9.1.0"}.version(), OK, "Valkey 9.1.0"},
		{facts{"maxmemory_policy": "allkeys-lfu", "maxmemory": "0"}.eviction(), OK, "no maxmemory"},
		{facts{"maxmemory_policy": "allkeys-lfu", "evicted_keys": "7"}.eviction(), Risk, "evicted 7 keys"},
		{facts{"maxmemory_policy": "volatile-lru", "maxmemory": "1"}.eviction(), OK, "never evicts"},
		{facts{"used_memory": "9500000000", "maxmemory": "10000000000"}.memory(), Risk, "in use"},
		{facts{"connected_clients": "9000", "maxclients": "10000"}.clients(), Risk, "about 250 more"},
		{facts{"connected_clients": "1", "maxclients": "10000", "rejected_connections": "3"}.clients(), Risk, "turned 3 away"},
		{facts{"client-output-buffer-limit": "normal 1048576 0 0 slave 1 0 0"}.buffers(), Risk, "normal client is cut off at 1.0 MiB"},
		{facts{"connected_slaves": "0"}.replication(sentinel), Risk, "no replica"},
	} {
		assert.Equal(t, c.level, c.finding.Level, c.finding)
		assert.Contains(t, c.finding.Found, c.found)
	}
}

func TestAServerThatTakesNoWritesSaysWhy(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*redistest.Server){
		"is full":          func(s *redistest.Server) { s.Do("CONFIG", "SET", "maxmemory", 1) },
		"too few replicas": func(s *redistest.Server) { s.Do("CONFIG", "SET", "min-replicas-to-write", 1) },
		"cannot save":      func(s *redistest.Server) { s.FailToSave() },
	} {
		s := redistest.Real(t)
		spoil(s)
		r := examine(t, dial(s))
		assert.Equal(t, []string{"writes"}, r.at(Broken), r)
		assert.Contains(t, r["writes"].Found, cause)
		assert.Empty(t, s.Keys())
	}
}

// Redis 8.8 answers so; the proxy stands in for it.
func TestAFullServerThatRefusesToSubscribeIsNotTakenForAProxy(t *testing.T) {
	t.Parallel()
	link := redistest.NewProxy(t, redistest.Real(t).Addr)
	link.Intercept(func(f redistest.Frame) {
		if !f.Request && strings.Contains(f.Text, "\r\nsubscribe\r\n") {
			f.Text = "-OOM command not allowed when used memory > 'maxmemory'.\r\n"
		}
		f.Forward()
	})
	found := examine(t, redis.NewClient(&redis.Options{Addr: link.Addr}))["channels"]
	assert.Equal(t, Unknown, found.Level)
	assert.Contains(t, found.Found, "full")
}

func TestLostMessagesAreNoticed(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	link := redistest.NewProxy(t, redistest.Real(t).Addr)
	link.DropMessages()
	assert.Equal(t, []string{"channels"}, examine(t, redis.NewClient(&redis.Options{Addr: link.Addr})).at(Broken))
}

func TestAServerThatCannotBeExaminedIsAnError(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	wrong := redis.NewClient(&redis.Options{Addr: s.Addr, Username: "app", Password: "wrong"})
	defer func() { _ = wrong.Close() }()
	_, err := Examine(t.Context(), wrong, "prod")
	assert.ErrorContains(t, err, "WRONGPASS")

	link := redistest.NewProxy(t, s.Addr)
	link.BlackHole(redistest.Everything)
	silent := redis.NewClient(&redis.Options{Addr: link.Addr})
	defer func() { _ = silent.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = Examine(ctx, silent, "prod")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestSentinel(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.StartSentinel(t)
	r := examine(t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redistest.MasterName, SentinelAddrs: []string{s.Addr}}))
	assert.Empty(t, r.at(Broken))
	assert.Equal(t, "Sentinel can replace the master. Replicas: 1.", r["failover"].Found)
	assert.Contains(t, examine(t, dial(s.Server))["server"].Advice, "master_name")
	assert.Contains(t, examine(t, dial(s.Replica))["writes"].Found, "is a replica")
}

func TestClusterIsExaminedAtTheNamespacesMaster(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	c := redistest.StartCluster(t)
	rules, forCluster := documentedRules(t)
	as := func(rules string) report {
		for _, node := range slices.Concat(c.Masters, c.Replicas) {
			setUser(node, rules)
		}
		return examine(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), Username: "app", Password: "pw"}))
	}
	own, other := c.Masters[c.Shard("prod")], c.Masters[(c.Shard("prod")+1)%3]
	own.Do("CONFIG", "SET", "maxmemory", "48mb")
	r := as(rules + " " + forCluster + " +info")
	assert.Empty(t, r.at(Broken))
	assert.Contains(t, r["memory"].Found, "of 48.0 MiB")
	assert.Equal(t, "Cluster can replace the master. Replicas: 1.", r["failover"].Found)

	r = as(rules + " +cluster|slots")
	assert.Contains(t, r["commands"].Found, ": ASKING, COMMAND, READONLY.")
	assert.True(t, strings.HasSuffix(r["commands"].Advice, rules+" "+forCluster))
	assert.Empty(t, own.Keys())

	assert.Contains(t, examine(t, dial(own))["failover"].Advice, "--cluster")
	elsewhere := dial(other)
	defer func() { _ = elsewhere.Close() }()
	_, err := Examine(t.Context(), elsewhere, "prod")
	assert.ErrorContains(t, err, "MOVED")
}
