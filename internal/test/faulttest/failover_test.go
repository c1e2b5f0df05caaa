package faulttest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// detach stops a replica's replication, without its master's or a sentinel's help.
func detach(master, replica *redistest.Server) {
	master.Replicated(replica)
	replica.Do("CONFIG", "SET", "masterauth", "wrong")
	replica.Do("CLIENT", "KILL", "TYPE", "master")
}

func (f *fleet) agreesOnRound(round int) {
	f.t.Helper()
	redistest.Until(f.t, fmt.Sprint("all are at round ", round), func() bool {
		return f.all(func(m *member) bool { return m.settings.Get().Round == round })
	})
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*redistest.Sentinel){
		"old master dead":  func(s *redistest.Sentinel) { s.Master.Kill() },
		"old master alive": func(s *redistest.Sentinel) { s.Do("SENTINEL", "FAILOVER", redistest.MasterName) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := redistest.StartSentinel(t)
			f := direct(t, "default", func() redis.UniversalClient {
				return redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redistest.MasterName, SentinelAddrs: []string{s.Addr}})
			})
			f.recovers(s.Master)

			// Each side gets one write that the other lacks, under the same counter.
			detach(s.Master, s.Replica)
			lost := f.members[0].Set("app", "round", "-1")
			f.agreesOnRound(-1)
			s.Replica.Do("CONFIG", "SET", "replica-read-only", "no")
			writer := testbed.Join(t, s.Replica, testbed.EventsOnly)
			require.Equal(t, lost, writer.Set("app", "round", "-2"))
			require.NoError(t, f.members[0].reg.Update(t.Context(), setLoad(-1)))

			fail(s)
			f.agreesOnRound(-2)
			f.recovers(s.Replica)
			f.outlasts()
			assert.Equal(t, f.members[0].List("pay"), writer.List("pay"))
		})
	}
}

// clusterFleets starts a fleet on each shard, as the documented user.
func clusterFleets(t *testing.T) (*redistest.Cluster, []*fleet) {
	t.Parallel()
	user, forCluster := documentedUser(t)
	c, fleets := redistest.StartCluster(t, user+forCluster), make([]*fleet, 3)
	for _, namespace := range strings.Fields("a b c d e f g h") {
		if shard := c.Shard(namespace); fleets[shard] == nil {
			fleets[shard] = direct(t, namespace, func() redis.UniversalClient {
				return redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), ReadOnly: shard == 1, Username: "rollcall", Password: "PASSWORD"})
			})
			fleets[shard].recovers(c.Masters[shard])
		}
	}
	return c, fleets
}

func TestAClusterMasterIsKilled(t *testing.T) {
	c, fleets := clusterFleets(t)
	detach(c.Masters[0], c.Replicas[0])
	fleets[0].members[0].Set("app", "round", "-1")
	fleets[0].agreesOnRound(-1)
	c.Masters[0].Kill()
	redistest.Until(t, "the new master has the write that was never replicated", func() bool {
		key := "rollcall:{" + fleets[0].opts.Namespace + "}:config:app"
		return c.Replicas[0].Admin.HGet(t.Context(), key, "k:round").Val() == "-1"
	})
	fleets[0].agreesOnRound(-1)
	for shard, master := range []*redistest.Server{c.Replicas[0], c.Masters[1], c.Masters[2]} {
		fleets[shard].recovers(master)
	}
	fleets[0].outlasts()
}

func TestAClusterSlotIsMoved(t *testing.T) {
	c, fleets := clusterFleets(t)
	c.MoveSlot(fleets[0].opts.Namespace, c.Masters[1], func() { fleets[1].members[0].Exchanges(2) })
	for shard, master := range []*redistest.Server{c.Masters[1], c.Masters[1], c.Masters[2]} {
		fleets[shard].recovers(master)
	}
	fleets[0].outlasts()
}
