package main

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// stepPassed is in the note that follows a step without calls, just before the next step or the promotion.
const stepPassed = "no call to them was seen"

// A cuedBuffer is a standard error that calls a function when its text is first written. The command waits for that.
type cuedBuffer struct {
	testbed.Buffer
	cues map[string]func()
}

func (b *cuedBuffer) Write(p []byte) (int, error) {
	for text, do := range b.cues {
		if strings.Contains(string(p), text) && b.Count(text) == 0 {
			do()
		}
	}
	return b.Buffer.Write(p)
}

// promotesThrough runs a rollout of one step, which must succeed, and returns its notes.
func promotesThrough(t *testing.T, cues map[string]func(), flags ...string) string {
	args := append([]string{"rollcall", "config", "set", "app", "limit=20", "--steps", "25%", "--bake", "0s"}, flags...)
	stderr := &cuedBuffer{cues: cues}
	code := run(t.Context(), args, nil, new(testbed.Buffer), stderr)
	assert.Zero(t, code, stderr.String())
	assert.Contains(t, stderr.String(), "wrote revision 1")
	return stderr.String()
}

func TestStepsWaitForTargetsThatReconnectLaterThanTheCommand(t *testing.T) {
	sh, s := slowShell(t)
	nodes, _ := newFleet(t, s)
	toAll := func(do func(*redistest.Proxy)) func() {
		return func() {
			for _, n := range nodes {
				do(n.Link)
			}
		}
	}
	const waiting = "targets give no answer"
	cues := map[string]func(){stepPassed: toAll((*redistest.Proxy).Cut), waiting: toAll((*redistest.Proxy).Restore)}
	assert.Contains(t, promotesThrough(t, cues, "--redis", sh.url), waiting)
}

func TestStepsWaitOutAClusterFailoverAtAStepsEnd(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	cluster, opts := redistest.StartCluster(t), testbed.Steady
	cluster.AwaitListedReplicas()
	opts.Namespace = "shop"
	for range 2 {
		testbed.Bind[settings](testbed.On(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs()}), opts), "app")
	}
	shard := cluster.Shard(opts.Namespace)
	master, replica := cluster.Masters[shard], cluster.Replicas[shard]
	cues := map[string]func(){stepPassed: func() { master.Replicated(replica); master.Kill() }}
	promotesThrough(t, cues, "--redis", "redis://"+master.Addr, "--cluster", "-n", opts.Namespace)
	assert.True(t, replica.IsMaster())
}
