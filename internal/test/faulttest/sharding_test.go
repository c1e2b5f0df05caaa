package faulttest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestNamespacesSpreadAFleetOverAClustersShards(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	user, forCluster := documentedUser(t)
	c := redistest.StartCluster(t, user+forCluster)
	dial := func() redis.UniversalClient {
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), Username: "rollcall", Password: "PASSWORD"})
	}
	namespaces := make([]string, len(c.Masters)) // by shard
	for _, namespace := range strings.Fields("orders payments search accounts games chat") {
		namespaces[c.Shard(namespace)] = namespace
	}
	require.NotContains(t, namespaces, "")

	for shard, namespace := range namespaces {
		provider := testbed.On(t, dial(), rollcall.Options{Namespace: namespace, TTL: ttl})
		backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, namespace) }))
		t.Cleanup(backend.Close)
		provider.Must(rollcall.Instance{Service: "api", Addr: backend.Listener.Addr().String()})
		testbed.Bind[settings](provider, "app")

		master := c.Masters[shard]
		require.NotEmpty(t, master.Keys())
		for _, name := range append(master.Keys(), master.Admin.PubSubChannels(t.Context(), "*").Val()...) {
			assert.Contains(t, name, "{"+namespace+"}")
		}
		scripts := func() int { return master.Number("commandstats", "cmdstat_evalsha:calls=") }
		before := scripts()
		redistest.Until(t, "the shard gets heartbeats", func() bool { return scripts() > before })
	}

	// One process: one go-redis client, and a rollcall client for each namespace.
	shared := dial()
	for _, namespace := range namespaces[:2] {
		caller := testbed.On(t, shared, rollcall.Options{Namespace: namespace, TTL: ttl})
		client := &http.Client{Transport: caller.Transport(nil)}
		resp, err := client.Get("http://api/")
		require.NoError(t, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, namespace, string(body))
	}
}
