package acl_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/acl"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const prefix = "rollcall:{default}:"

var users = map[string]acl.Rights{
	"service":  {Namespace: "default", Bind: []string{"orders*", "company"}},
	"pipeline": {Namespace: "default", Write: []string{"orders*"}, Routes: true},
	"keeper":   {Namespace: "default", Write: []string{"*"}},
}

type settings struct {
	Limit    int    `config:"limit" default:"10"`
	Region   string `config:"region" default:"nowhere"`
	Table    string `config:"table" default:""`
	Password string `config:"password,secret" default:""`
}

func (s *settings) Validate() error {
	if s.Limit < 0 {
		return errors.New("limit is negative")
	}
	return nil
}

// A bed is a Redis with the users.
type bed struct {
	t       *testing.T
	master  *redistest.Server // of the namespace
	servers []*redistest.Server
	dial    func(user string) redis.UniversalClient // "default" may do anything

	// failOver calls write, and then replaces the master by a server that lacks those writes.
	failOver func(write func())
}

func (b *bed) addUser(name string, rights acl.Rights) {
	rules, err := rights.Rules()
	require.NoError(b.t, err)
	for _, s := range b.servers {
		s.SetUser(name, "pw", rules)
	}
}

func (b *bed) withUsers() *bed {
	b.master.NeedsSelectors()
	for name, rights := range users {
		b.addUser(name, rights)
	}
	return b
}

func alone(t *testing.T) *bed {
	s := redistest.Real(t)
	b := &bed{t: t, master: s, servers: []*redistest.Server{s}}
	b.dial = func(user string) redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: s.Addr, Username: user, Password: "pw"})
	}
	b.failOver = func(write func()) { // as a restart from the last save does
		s.Do("CONFIG", "REWRITE") // with the users
		s.Do("SAVE")
		write()
		s.Restart()
	}
	return b.withUsers()
}

func cluster(t *testing.T) *bed {
	testbed.Slow(t)
	c := redistest.StartCluster(t)
	shard := c.Shard("default")
	b := &bed{t: t, master: c.Masters[shard], servers: slices.Concat(c.Masters, c.Replicas)}
	b.dial = func(user string) redis.UniversalClient {
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), Username: user, Password: "pw"})
	}
	b.failOver = func(write func()) {
		old, replica := b.master, c.Replicas[shard]
		old.Replicated(replica)
		replica.Do("CONFIG", "SET", "masterauth", "wrong")
		replica.Do("CLIENT", "KILL", "TYPE", "master")
		write()
		old.Kill()
		redistest.Until(t, "the replica has taken over", replica.IsMaster)
		b.master = replica
	}
	return b.withUsers()
}

func onBoth(t *testing.T, test func(t *testing.T, b *bed)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *bed{"alone": alone, "cluster": cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

func (b *bed) join(user string, opts rollcall.Options) *testbed.Node {
	return testbed.On(b.t, b.dial(user), opts)
}

func bindOrders(t *testing.T, n *testbed.Node) (*rollcall.Binding[settings], error) {
	return rollcall.BindWith[settings](t.Context(), n.Config("orders"), rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("company")}})
}

// denials lists what the master has refused, but for go-redis's greeting, which does without.
func (b *bed) denials() (objects []string) {
	for _, found := range regexp.MustCompile(`object[ :](\S+)`).FindAllStringSubmatch(fmt.Sprint(b.master.Do("ACL", "LOG", 100).Val()), -1) {
		if !regexp.MustCompile(`^client`).MatchString(found[1]) {
			objects = append(objects, found[1])
		}
	}
	return objects
}

func errOf[T any](_ T, err error) error { return err }
