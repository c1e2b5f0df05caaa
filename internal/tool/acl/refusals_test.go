package acl_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/acl"
)

const (
	channels = prefix + "0:"
	denied   = `NOPERM|ACL failure|user executing the script can't`
)

// refuses sends a command as it is, and inside a script.
func refuses(t *testing.T, rdb redis.UniversalClient, words ...any) {
	t.Helper()
	assert.Regexp(t, denied, rdb.Do(t.Context(), words...).Err(), words)
	assert.Regexp(t, denied, rdb.Eval(t.Context(), "return redis.call(unpack(ARGV))", []string{prefix + "services"}, words...).Err(), words)
}

func TestWhatAUserMayNotDoIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bed) {
		ctx, admin := t.Context(), b.join("default", testbed.Steady)
		canaries := map[string]*store.Canary{}
		for _, name := range []string{"orders", "billing"} {
			admin.Set(name, "limit", "20")
			testbed.Bind[settings](admin, name)
			_, err := admin.Config(name).StartCanary(ctx, rollcall.Change{Set: map[string]string{"limit": "30"}}, rollcall.Target{Percent: 100})
			require.NoError(t, err)
			canaries[name], err = inside.Of(admin.Client).Store.ReadCanary(ctx, name, "")
			require.NoError(t, err)
		}
		admin.Set(rollcall.RoutesConfig, "pay.timeout", "1s")
		dump := func() (hashes []map[string]string) {
			for _, key := range strings.Fields("config:orders config:billing config:rollcall.routes canary:orders canary:billing history:orders history:billing") {
				hashes = append(hashes, admin.Redis.HGetAll(ctx, prefix+key).Val())
			}
			return hashes
		}
		before := dump()

		for user, names := range map[string][]string{"service": {"orders", "billing", rollcall.RoutesConfig}, "pipeline": {"billing"}} {
			n := b.join(user, testbed.Steady)
			for _, name := range names {
				cannotChangeByCommand(t, n.Redis, name)
				cannotChangeByOurScripts(t, n, name, canaries[name])
			}
			cannotRead(t, n, "billing")
		}
		rdb := b.join("service", testbed.Steady).Redis
		refuses(t, rdb, "SREM", prefix+"configs", "billing")
		refuses(t, rdb, "HGETALL", prefix+"events")
		assert.Equal(t, before, dump())
	})
}

func cannotChangeByCommand(t *testing.T, rdb redis.UniversalClient, name string) {
	for _, kind := range strings.Fields("config history writes pieces canary turn") {
		key := prefix + kind + ":" + name
		refuses(t, rdb, "HSET", key, "k:limit", "1")
		refuses(t, rdb, "HDEL", key, "k:limit")
		refuses(t, rdb, "DEL", key)
		refuses(t, rdb, "DEL", prefix+"service:mine", key)
		refuses(t, rdb, "PEXPIRE", key, 1)
		refuses(t, rdb, "RENAME", prefix+"service:mine", key)
		refuses(t, rdb, "ZUNIONSTORE", key, 1, prefix+"leases:mine")
	}
	refuses(t, rdb, "PUBLISH", channels+"config:"+name, "0:7:1.E.1.E")
	refuses(t, rdb, "PUBLISH", channels+"question:"+name, "1:A1:01:00:")
}

func cannotChangeByOurScripts(t *testing.T, n *testbed.Node, name string, running *store.Canary) {
	ctx, s := t.Context(), inside.Of(n.Client).Store
	change := model.Change{Set: map[string]string{"limit": "1"}, Secrets: []string{"limit"}, Force: true}
	forged, err := model.FromHash(map[string]string{"v": "1.E.9.T", "revision": "9", "k:limit": "1", "m:limit": "9 9999999999999999 T"}, forgedAt)
	require.NoError(t, err)
	empty, err := model.FromHash(nil, forgedAt)
	require.NoError(t, err)
	_, _, applyErr := s.Apply(ctx, name, change, store.Basis{})
	attempts := []error{
		applyErr, errOf(s.Remove(ctx, name, "")), errOf(s.StartCanary(ctx, name, change, store.Basis{}, new(store.Canary))),
		errOf(s.WriteBack(ctx, name, model.NewMerge(forged, empty, nil), encryption.ForWriteBack)), errOf(s.Ask(ctx, name, &store.Question{ID: "A"}, &change)),
	}
	if running != nil {
		_, _, promoteErr := s.Promote(ctx, name, change, store.Basis{}, running)
		attempts = append(attempts, promoteErr, errOf(s.Retarget(ctx, name, running)), errOf(s.EndCanary(ctx, name, running.ID)))
	}
	for i, err := range attempts {
		assert.Regexp(t, denied, err, "%s, attempt %d", name, i)
	}
	if opened, err := s.OpenConfig(ctx, name, change.Secrets); err == nil {
		assert.True(t, opened.ReadOnly)
	}
}

var forgedAt = time.Unix(0, 0)

func cannotRead(t *testing.T, n *testbed.Node, name string) {
	ctx, config := t.Context(), n.Config(name)
	n.Sees("pay") // so that it has a pub/sub connection
	for i, err := range []error{
		errOf(config.Read(ctx)), errOf(config.History(ctx)), errOf(config.Canary(ctx)), errOf(config.Status(ctx)),
		errOf(config.Watch(ctx)), errOf(rollcall.Bind[settings](ctx, config)),
	} {
		assert.Regexp(t, denied, err, "attempt %d", i)
	}
	assert.NotContains(t, n.Log.String(), "pub/sub is down", "a refused config costs the others nothing")

	for _, kind := range strings.Fields("config history pieces canary declarations statuses") {
		refuses(t, n.Redis, "HGETALL", prefix+kind+":"+name)
		refuses(t, n.Redis, "HSTRLEN", prefix+kind+":"+name, "k:limit")
	}
	refuses(t, n.Redis, "SORT", prefix+"configs", "BY", "nosort", "GET", prefix+"config:*->k:limit")
	refuses(t, n.Redis, "SORT_RO", prefix+"configs", "BY", "nosort", "GET", prefix+"config:*->k:limit")
	refuses(t, n.Redis, "COPY", prefix+"config:"+name, prefix+"service:mine")
	refuses(t, n.Redis, "KEYS", "*")
	refuses(t, n.Redis, "SCAN", 0)
	refuses(t, n.Redis, "PUBSUB", "CHANNELS")
	for _, pubsub := range []*redis.PubSub{
		n.Redis.Subscribe(ctx, channels+"config:"+name), n.Redis.Subscribe(ctx, channels+"question:"+name),
		n.Redis.PSubscribe(ctx, "*"), n.Redis.PSubscribe(ctx, channels+"verdicts:*"),
	} {
		assert.Regexp(t, denied, errOf(pubsub.ReceiveTimeout(ctx, redistest.Patience)))
		assert.NoError(t, pubsub.Close())
	}
}

func TestOnlyAStarInAConfigsNameIsAWildcard(t *testing.T) {
	t.Parallel()
	b := alone(t)
	b.addUser("odd", acl.Rights{Namespace: "a*?", Write: []string{"x?[1]", "订单*"}})
	for namespace, names := range map[string]map[string]bool{
		"a*?": {"x?[1]": true, "订单-eu": true, "xy[1]": false, "x?1": false, "x?[1]2": false},
		"ab?": {"x?[1]": false},
		"a*b": {"x?[1]": false},
	} {
		n := b.join("odd", rollcall.Options{Namespace: namespace})
		for name, allowed := range names {
			assert.Equal(t, allowed, n.Config(name).Set(t.Context(), "a", "1") == nil, "%s in %s", name, namespace)
		}
	}
}

func TestTheRulesSuitRedisConf(t *testing.T) {
	t.Parallel()
	redistest.Real(t).NeedsSelectors()
	rules, err := users["pipeline"].Rules()
	require.NoError(t, err)
	s := redistest.Real(t, "user ci >pw "+strings.Join(rules, " "))
	testbed.On(t, redis.NewClient(&redis.Options{Addr: s.Addr, Username: "ci", Password: "pw"}), testbed.Steady).Set("orders", "a", "1")
}

// A key or channel that the rules lack would fail only for confined users, and perhaps in silence.
func TestTheRulesNameEveryKeyAndChannelOfTheStore(t *testing.T) {
	t.Parallel()
	rules, err := users["keeper"].Rules()
	require.NoError(t, err)
	files, err := filepath.Glob("../../store/*.go")
	require.NoError(t, err)
	kinds := 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, found := range regexp.MustCompile(`(?:Kind += |(?:key|channel)Prefix \+ )"([a-z]+)`).FindAllStringSubmatch(string(source), -1) {
			kinds++
			assert.Regexp(t, ":"+found[1]+`\b`, strings.Join(rules, " "), "%s has %q; add it to acl.go", file, found[1])
		}
	}
	assert.Greater(t, kinds, 15)
}
