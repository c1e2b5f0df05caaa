package faulttest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const ttl = 4 * time.Second

type settings struct {
	Mode  string `config:"mode" default:"the default"`
	Round int    `config:"round" default:"0"`
}

// A member is one process of a fleet. It registers, watches, binds, caches and picks.
type member struct {
	*testbed.Node
	reg           *rollcall.Registration
	settings      *rollcall.Binding[settings]
	invalidations atomic.Int64
}

// A fleet fails its test if a pick ever fails, a list loses a live instance, or a
// binding shows a default.
type fleet struct {
	t       *testing.T
	opts    rollcall.Options
	members []*member
	round   int
}

var ids = []string{"a", "b", "c"}

func startFleet(t *testing.T, namespace string, connect func(rollcall.Options) *testbed.Node) *fleet {
	testbed.Slow(t)
	f := &fleet{t: t, opts: rollcall.Options{Namespace: namespace, TTL: ttl}}
	for _, id := range ids {
		n := connect(f.opts)
		n.Set("app", "mode", "live")
		f.members = append(f.members, &member{Node: n, reg: n.Add("pay", id)})
	}
	for _, m := range f.members {
		m.Sees("pay", ids...)
		m.settings = testbed.Bind[settings](m.Node, "app")
		_, err := m.settings.Observe(func(now *settings) error {
			assert.Equal(t, "live", now.Mode)
			return nil
		})
		require.NoError(t, err)
		_, err = m.OnInvalidate(t.Context(), "users", func(rollcall.Invalidation) { m.invalidations.Add(1) })
		require.NoError(t, err)
		lists, err := m.Watch(t.Context(), "pay")
		require.NoError(t, err)
		go func() {
			for list := range lists {
				assert.Equal(t, ids, testbed.IDs(list))
			}
		}()
	}
	load := testbed.StartLoad(t, 1, func() error {
		for _, m := range f.members {
			if _, err := m.Pick(context.Background(), "pay"); err != nil {
				return err
			}
		}
		return nil
	})
	t.Cleanup(func() { assert.Empty(t, load.Stop()) })
	return f
}

// proxied starts a fleet whose members each reach s through a proxy.
func proxied(t *testing.T, s *redistest.Server) *fleet {
	return startFleet(t, "default", func(opts rollcall.Options) *testbed.Node { return testbed.Join(t, s, opts) })
}

func direct(t *testing.T, namespace string, dial func() redis.UniversalClient) *fleet {
	return startFleet(t, namespace, func(opts rollcall.Options) *testbed.Node { return testbed.On(t, dial(), opts) })
}

func (f *fleet) all(holds func(*member) bool) bool {
	return !slices.ContainsFunc(f.members, func(m *member) bool { return !holds(m) })
}

func (f *fleet) links(do func(*redistest.Proxy)) {
	for _, m := range f.members {
		do(m.Link)
	}
}

// whole reports whether s holds all that the fleet has, without using a client that might repair it.
func (f *fleet) whole(s *redistest.Server) bool {
	ctx, prefix := f.t.Context(), "rollcall:{"+f.opts.Namespace+"}:"
	live := s.Admin.ZCount(ctx, prefix+"leases:pay", fmt.Sprint(time.Now().UnixMilli()), "+inf").Val()
	return live == 3 && s.Admin.HLen(ctx, prefix+"statuses:app").Val() >= 3 &&
		s.Admin.HGet(ctx, prefix+"config:app", "k:mode").Val() == "live" &&
		s.Admin.Exists(ctx, prefix+"services", prefix+"configs", prefix+"declarations:app", prefix+"cache:users").Val() == 4 &&
		f.all(func(m *member) bool {
			record := s.Admin.HGet(ctx, prefix+"service:pay", "i:"+m.reg.Instance().ID).Val()
			return strings.HasPrefix(record, "L ") && m.reg.Err() == nil && m.Stats().Connected
		})
}

// lapses keeps a fault going until it has cost every member its lease.
func (f *fleet) lapses() {
	f.t.Helper()
	redistest.Until(f.t, "all leases have lapsed", func() bool { return f.all(func(m *member) bool { return m.reg.Err() != nil }) })
}

// recovers waits until s is whole, and new writes of each kind reach all by pub/sub.
func (f *fleet) recovers(s *redistest.Server) {
	f.t.Helper()
	redistest.Until(f.t, "Redis holds everything", func() bool { return f.whole(s) })
	redistest.Until(f.t, "all get changes as events", func() bool {
		before := map[*member]uint64{}
		for _, m := range f.members {
			before[m] = m.Stats().Snapshots
		}
		return f.spreads() && f.all(func(m *member) bool { return m.Stats().Snapshots == before[m] })
	})
	assert.Equal(f.t, fmt.Sprint(f.round), s.Admin.HGet(f.t.Context(), "rollcall:{"+f.opts.Namespace+"}:config:app", "k:round").Val())
}

// spreads has the next member make a write of each kind and, unless one fails, waits until all have them.
func (f *fleet) spreads() bool {
	f.round++
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Second)
	defer cancel()
	writer, before := f.members[f.round%len(ids)], map[*member]int64{}
	for _, m := range f.members {
		before[m] = m.invalidations.Load()
	}
	if writer.Config("app").Set(ctx, "round", fmt.Sprint(f.round)) != nil || writer.Invalidate(ctx, "users", "1") != nil ||
		writer.reg.Update(ctx, setLoad(f.round)) != nil {
		return false
	}
	redistest.Until(f.t, "the writes reach all", func() bool {
		return f.all(func(m *member) bool {
			return m.settings.Get().Round == f.round && m.invalidations.Load() > before[m] && m.List("pay")[f.round%len(ids)].Load == f.round
		})
	})
	return true
}

// outlasts lets the time pass in which a vanished instance would leave the lists.
func (f *fleet) outlasts() { f.members[0].Exchanges(14) }

func setLoad(load int) func(*rollcall.Instance) { return func(i *rollcall.Instance) { i.Load = load } }
