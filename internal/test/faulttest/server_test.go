package faulttest

import (
	"crypto/tls"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

var persistent = []string{"appendonly yes", "appendfsync always"}

func TestRedisGoesAndComesBack(t *testing.T) {
	t.Parallel()
	outage := func(s *redistest.Server, f *fleet) {
		s.Kill()
		f.lapses()
		s.Restart()
	}
	for name, c := range map[string]struct {
		config []string
		fault  func(*redistest.Server, *fleet)
	}{
		"restart, empty":      {nil, func(s *redistest.Server, _ *fleet) { s.Restart() }},
		"restart, persistent": {persistent, func(s *redistest.Server, _ *fleet) { s.Restart() }},
		"outage, empty":       {nil, outage},
		"outage, persistent":  {persistent, outage},
		"FLUSHALL":            {nil, func(s *redistest.Server, _ *fleet) { s.Do("FLUSHALL") }},
		"SCRIPT FLUSH":        {nil, func(s *redistest.Server, _ *fleet) { s.Do("SCRIPT", "FLUSH") }},
		"CLIENT KILL": {nil, func(s *redistest.Server, _ *fleet) {
			s.Do("CLIENT", "KILL", "TYPE", "pubsub")
			s.Do("CLIENT", "KILL", "TYPE", "normal")
		}},
		"frozen": {nil, func(s *redistest.Server, f *fleet) {
			defer s.Freeze()()
			f.lapses()
		}},
		"disk full": {nil, func(s *redistest.Server, f *fleet) {
			mend := s.FailToSave()
			f.lapses()
			mend()
		}},
		"too few replicas": {nil, func(s *redistest.Server, f *fleet) {
			s.Do("CONFIG", "SET", "min-replicas-to-write", "1")
			if s.Number("server", "redis_version:") > 6 { // Redis 6.2 exempts scripts
				f.lapses()
			}
			s.Do("CONFIG", "SET", "min-replicas-to-write", "0")
		}},
		"network cut": {nil, func(_ *redistest.Server, f *fleet) {
			f.links((*redistest.Proxy).Cut)
			f.lapses()
			f.links((*redistest.Proxy).Restore)
		}},
		"network silent": {nil, func(_ *redistest.Server, f *fleet) {
			f.links(func(p *redistest.Proxy) { p.BlackHole(redistest.Everything) })
			f.lapses()
			f.links((*redistest.Proxy).Restore)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := redistest.Real(t, c.config...)
			f := proxied(t, s)
			c.fault(s, f)
			f.recovers(s)
			f.outlasts()
		})
	}
}

func TestABlackHoledConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	for name, which := range map[string]redistest.Connections{"commands": redistest.Commands, "pub/sub": redistest.PubSub} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := redistest.Real(t)
			f := proxied(t, s)
			m := f.members[0]
			m.Link.BlackHole(which)
			if which == redistest.PubSub {
				redistest.Until(t, "it notices, with nothing published", func() bool { return m.Stats().Reconnects > 0 })
			}
			f.outlasts()
			f.recovers(s)
		})
	}
}

func TestASlowNetworkIsNoOutage(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	f := proxied(t, s)
	f.links(func(p *redistest.Proxy) { p.Delay(40 * time.Millisecond) })
	f.outlasts()
	f.recovers(s)
}

func TestAFullRedisKeepsWhatRuns(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t, "maxmemory-policy noeviction")
	f := proxied(t, s)
	m := f.members[0]
	leaving := m.Add("other", "leaving")
	crashing := testbed.Join(t, s, testbed.Brief)
	crashing.Add("other", "crashing")
	s.Do("CONFIG", "SET", "maxmemory", "1")

	_, err := m.Register(t.Context(), rollcall.Instance{Service: "other", Addr: "127.0.0.1:1"})
	assert.ErrorContains(t, err, "maxmemory")
	assert.ErrorContains(t, m.Config("app").Set(t.Context(), "round", "1"), "maxmemory")
	assert.NoError(t, m.Invalidate(t.Context(), "users", "1"))
	assert.NoError(t, leaving.Drain(t.Context()))
	assert.NoError(t, leaving.Unregister())
	crashing.Crash()
	m.Sees("other")

	f.outlasts()
	starting := testbed.Join(t, s, testbed.Steady)
	assert.Equal(t, ids, starting.IDs("pay"))
	b := testbed.Bind[settings](starting, "app")
	assert.Equal(t, settings{"live", 0}, *b.Get())
	assert.Zero(t, m.Stats().HeartbeatErrors)
	s.Do("CONFIG", "SET", "maxmemory", "0")
	f.recovers(s)
}

// The keys of services and those of configs do not depend on each other, so one
// fleet takes a subset of each.
func TestAnySubsetOfKeysCanBeEvicted(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	// All 64 fleets at once take a whole core under -race, and starve the other tests.
	const subsets, together = 64, 8
	for first := 0; first < subsets; first += together {
		t.Run(fmt.Sprint("from ", first), func(t *testing.T) {
			fleets := make([]*fleet, together)
			for i := range fleets {
				fleets[i] = direct(t, fmt.Sprint(first+i), func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: s.Addr}) })
			}
			for i, f := range fleets {
				evict(s, f.opts.Namespace, first+i)
			}
			fleets[0].outlasts()
			for _, f := range fleets {
				f.recovers(s)
			}
		})
	}
}

// evict deletes, from each group of keys, those whose bit is set in subset.
func evict(s *redistest.Server, namespace string, subset int) {
	for _, group := range [][]string{
		{"services", "service:pay", "leases:pay", "cache:users"},
		{"config:app", "configs", "history:app", "writes:app", "declarations:app", "statuses:app"},
	} {
		for i, key := range group {
			if subset>>i&1 == 1 {
				s.Do("DEL", "rollcall:{"+namespace+"}:"+key)
			}
		}
	}
}

func TestACrashedInstanceExpiresWhateverIsEvicted(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	var callers []*testbed.Node
	for subset := range 16 {
		opts := rollcall.Options{Namespace: fmt.Sprint(subset), TTL: time.Second}
		doomed, caller := testbed.Join(t, s, opts), testbed.Join(t, s, opts)
		require.NoError(t, doomed.Add("pay", "left").Unregister())
		doomed.Add("pay", "crashed")
		caller.Sees("pay", "crashed")
		doomed.Crash()
		for i, key := range []string{"services", "service:pay", "leases:pay", "ends:pay"} {
			if subset>>i&1 == 1 {
				s.Do("DEL", "rollcall:{"+opts.Namespace+"}:"+key)
			}
		}
		callers = append(callers, caller)
	}
	for _, caller := range callers {
		caller.Sees("pay")
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	s, addr, cert := redistest.RealTLS(t)
	direct(t, "default", func() redis.UniversalClient {
		return redis.NewClient(&redis.Options{Addr: addr, TLSConfig: &tls.Config{RootCAs: cert.Roots}})
	}).recovers(s)
}
