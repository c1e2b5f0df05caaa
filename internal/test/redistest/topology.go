package redistest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func hostAndPort(s *Server) (host, port string) {
	host, port, _ = strings.Cut(s.Addr, ":")
	return host, port
}

// Info returns the text of INFO, or nothing if the server is down.
func (s *Server) Info(section string) string {
	return s.Admin.Info(context.Background(), section).Val()
}

// Number returns the number after prefix in a section of INFO, or 0.
func (s *Server) Number(section, prefix string) (n int) {
	_, rest, _ := strings.Cut(s.Info(section), prefix)
	_, _ = fmt.Sscanf(rest, "%d", &n)
	return n
}

// IsMaster is false for a server that is down.
func (s *Server) IsMaster() bool { return strings.Contains(s.Info("replication"), "role:master") }

// Replicated waits until replica has all that s has now.
func (s *Server) Replicated(replica *Server) {
	s.t.Helper()
	offset := func(s *Server) int { return s.Number("replication", "master_repl_offset:") }
	target := offset(s)
	Until(s.t, "the replica has caught up", func() bool {
		return strings.Contains(replica.Info("replication"), "master_link_status:up") && offset(replica) >= target
	})
}

// Follow makes s a replica of master, and waits until it is in step.
func (s *Server) Follow(master *Server) {
	s.t.Helper()
	host, port := hostAndPort(master)
	s.Do("REPLICAOF", host, port)
	master.Replicated(s)
}

// StartReplicated returns a master and its replica. Either can take the other's role.
func StartReplicated(t testing.TB, config ...string) (master, replica *Server) {
	config = append(config, "repl-diskless-sync-delay 0")
	master, replica = Real(t, config...), Real(t, config...)
	replica.Follow(master)
	return master, replica
}

// MasterName is the name under which a Sentinel knows its master.
const MasterName = "main"

// A Sentinel watches a master with one replica.
type Sentinel struct {
	*Server
	Master, Replica *Server
}

// StartSentinel returns when a failover can succeed.
func StartSentinel(t testing.TB) *Sentinel {
	master, replica := StartReplicated(t)
	host, port := hostAndPort(master)
	s := start(t, []string{
		fmt.Sprintf("sentinel monitor %s %s %s 1", MasterName, host, port),
		"sentinel down-after-milliseconds " + MasterName + " 2000",
		"sentinel failover-timeout " + MasterName + " 5000",
	}, "--sentinel")
	Until(t, "the sentinel knows the replica", func() bool {
		replicas := fmt.Sprint(s.Do("SENTINEL", "REPLICAS", MasterName).Val())
		return strings.Contains(replicas, "master-link-status:ok") || strings.Contains(replicas, "master-link-status ok")
	})
	return &Sentinel{Server: s, Master: master, Replica: replica}
}

// A Cluster has three masters with equal ranges of slots, and a replica for each.
type Cluster struct{ Masters, Replicas []*Server }

const slots = 16384

// StartCluster returns when every node knows every other and the replicas are in step.
func StartCluster(t testing.TB, config ...string) *Cluster {
	config = append(config, "cluster-enabled yes", "cluster-node-timeout 2000", "cluster-replica-validity-factor 0",
		"cluster-require-full-coverage no", "cluster-migration-barrier 9", "repl-diskless-sync-delay 0", "repl-ping-replica-period 1")
	var nodes []*Server
	for i := range 6 {
		node := Real(t, config...)
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		if i < 3 {
			args := []any{"CLUSTER", "ADDSLOTS"}
			for slot := range slots {
				if slot*3/slots == i {
					args = append(args, slot)
				}
			}
			node.Do(args...)
		}
		for _, other := range nodes {
			host, port := hostAndPort(other)
			node.Do("CLUSTER", "MEET", host, port)
		}
		nodes = append(nodes, node)
	}
	allSee := func(role string, n int) {
		for _, node := range nodes {
			Until(t, "the cluster has formed", func() bool {
				view := node.Admin.ClusterNodes(context.Background()).Val()
				return strings.Count(view, role+" ") == n && strings.Contains(node.Admin.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
			})
		}
	}
	allSee("master", 6)
	c := &Cluster{Masters: nodes[:3], Replicas: nodes[3:]}
	for i, replica := range c.Replicas {
		replica.Do("CLUSTER", "REPLICATE", c.Masters[i].id())
	}
	allSee("slave", 3)
	for i, replica := range c.Replicas {
		c.Masters[i].Replicated(replica)
	}
	return c
}

// AwaitListedReplicas waits until every node tells clients of every replica. Since
// Redis 7, it leaves out one that is not known to have replicated anything.
func (c *Cluster) AwaitListedReplicas() {
	for _, node := range slices.Concat(c.Masters, c.Replicas) {
		Until(node.t, "the replicas are listed", func() bool {
			ranges := node.Admin.ClusterSlots(context.Background()).Val() //nolint:staticcheck // it is what go-redis routes by
			return len(ranges) > 0 && !slices.ContainsFunc(ranges, func(r redis.ClusterSlot) bool { return len(r.Nodes) < 2 })
		})
	}
}

func (s *Server) id() string { return s.Do("CLUSTER", "MYID").Val().(string) }

// Addrs lists the masters.
func (c *Cluster) Addrs() []string {
	return []string{c.Masters[0].Addr, c.Masters[1].Addr, c.Masters[2].Addr}
}

func (c *Cluster) slot(tag string) int64 {
	return c.Masters[0].Do("CLUSTER", "KEYSLOT", tag).Val().(int64)
}

// Shard returns the index of the master that first held a hash tag.
func (c *Cluster) Shard(tag string) int { return int(c.slot(tag)) * 3 / slots }

// MoveSlot moves a hash tag's slot to another master, one key at a time. It calls
// between after each, while the slot is split.
func (c *Cluster) MoveSlot(tag string, to *Server, between func()) {
	slot, from := c.slot(tag), c.Masters[c.Shard(tag)]
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.id())
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.id())
	host, port := hostAndPort(to)
	for {
		keys, _ := from.Do("CLUSTER", "GETKEYSINSLOT", slot, 1).StringSlice()
		if len(keys) == 0 {
			break
		}
		from.Do("MIGRATE", host, port, keys[0], 0, Patience.Milliseconds())
		between()
	}
	for _, node := range append([]*Server{to, from}, c.Masters...) {
		node.Do("CLUSTER", "SETSLOT", slot, "NODE", to.id())
	}
}

// Demote makes s a replica that replicates nothing, as an old master that cannot reach
// the new one is. It keeps its connections, and refuses writes.
func (s *Server) Demote() {
	host, port := hostAndPort(s)
	s.Do("REPLICAOF", host, port) // of itself, which never completes
}
