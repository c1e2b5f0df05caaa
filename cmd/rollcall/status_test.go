package main

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func TestStatusAndTrafficShowAServiceWhoseEveryInstanceFails(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Mini(t)
	sh := shell{t: t, url: "redis://" + s.Addr}
	sh.fails(0, `namespace "default" is empty`, "status")
	sh.fails(0, `no running process calls "web"`, "traffic", "web", "--for", "1ms")
	sh.fails(exitUsage, "at most an hour", "traffic", "web", "--for", "2h")
	nodes := []*testbed.Node{process(t, s, "web-0"), process(t, s, "web-1")}
	nodes[0].Add("mail", "m")
	sh.fails(0, "no process reports its calls", "status")

	var well atomic.Bool
	serveAndCall(t, s, nodes, func(int) bool { return !well.Load() })
	var r result
	redistest.Until(t, "status shows it", func() bool { r = sh.run("status"); return strings.Contains(r.stdout, "failing") })
	assert.Equal(t, exitTrouble, r.code)
	assert.Regexp(t, `^critical +failing +service web fails most of the recent calls of 1 of 1 caller: status 500\n`, r.stdout)
	assert.Contains(t, sh.run("status", "--json").stdout, `{"findings":[{"severity":"critical","kind":"failing","service":"web","text":`)

	table := sh.prints("100.0%", "traffic", "web", "--for", "100ms")
	assert.Regexp(t, `(?s)^INSTANCE +CALLS/S +FAILED +MEAN +LAST ERROR\n.*\(all\) +[\d.]+ +100.0% +[\d.]+ms +status 500\n\nCALLER.*\ngateway \(\w+\) +[\d.]+ +100.0%`, table)
	var traffic ops.Traffic
	require.NoError(t, json.Unmarshal([]byte(sh.prints("status 500", "traffic", "web", "--for", "100ms", "--json")), &traffic))
	assert.Len(t, traffic.Instances, 2)
	assert.InDelta(t, 10*traffic.Total.Failures, traffic.Callers[0].PerSecond, 0.001)

	well.Store(true)
	redistest.Until(t, "status finds nothing", func() bool { r = sh.run("status"); return r.code == 0 })
	assert.Equal(t, result{0, "", "no trouble is reported; processes that report their calls: 1\n"}, r)
}

func TestAWatchOfTrafficGoesOnThroughAnOutage(t *testing.T) {
	_, s := slowShell(t)
	link := redistest.NewProxy(t, s.Addr)
	watch := shell{t: t, url: "redis://" + link.Addr}.start("traffic", "web", "--watch", "--for", "10ms")
	watch.notes("no running process calls")
	link.Cut()
	watch.notes("trying again")
	shown := watch.stdout.Count("INSTANCE")
	link.Restore()
	redistest.Until(t, "it counts again", func() bool { return watch.stdout.Count("INSTANCE") > shown })
	watch.interrupt()
	watch.ends(0)
}
