package faulttest

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A Cluster counts only one node's listeners, so the asker must go by the list of processes.
func TestTrafficHearsEveryCallerOnACluster(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	cluster := redistest.StartCluster(t)
	join := func() *testbed.Node {
		return testbed.On(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()}), testbed.Steady)
	}
	asker := join()
	asker.Add("pay", "a")
	const callers = 4
	for range callers {
		n := join()
		testbed.StartLoad(t, 1, func() error {
			_, done, err := n.Begin(t.Context(), "pay")
			done(nil)
			return err
		})
	}
	redistest.Until(t, "all answer", func() bool {
		traffic, err := asker.Traffic(t.Context(), "pay", 50*time.Millisecond)
		return assert.NoError(t, err) && len(traffic.Callers) == callers && traffic.Silent == 0 && traffic.Instances["a"].Calls > 0
	})
}
