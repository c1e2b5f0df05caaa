package copies_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// asHost, in the environment, has the test binary run runHost.
const asHost = "ROLLCALL_TEST_AS_HOST"

// runHost prints each of its settings, until its standard input ends.
func runHost(addr, dir string) error {
	opts := steady
	opts.StateDir = dir
	c, err := rollcall.New(redis.NewClient(&redis.Options{Addr: addr}), opts)
	if err != nil {
		return err
	}
	b, err := rollcall.Bind[settings](context.Background(), c.Config("app"))
	if err != nil {
		return err
	}
	if _, err := b.Observe(func(now *settings) error {
		_, err := fmt.Println(now.Limit, now.Greeting)
		return err
	}); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func TestMain(m *testing.M) {
	if os.Getenv(asHost) == "" {
		testbed.Main(m)
	} else if err := runHost(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

// A host is a process with a state directory.
type host struct {
	t    *testing.T
	dir  string
	out  testbed.Buffer
	kill func() // as kill -9
}

func startHost(t *testing.T, addr, dir string) *host {
	h := &host{t: t, dir: dir}
	var logs testbed.Buffer
	cmd := exec.Command(os.Args[0], addr, dir)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asHost+"=1"), &h.out, &logs
	_, err := cmd.StdinPipe() // so that it ends with this process
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	h.kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(func() {
		h.kill()
		t.Log(h.out.String(), logs.String())
	})
	return h
}

func (h *host) has(settings string) {
	h.t.Helper()
	until(h.t, "it has "+settings, func() bool { return strings.HasSuffix(h.out.String(), settings+"\n") })
}

func (h *host) hasSaved(text string) {
	h.t.Helper()
	until(h.t, "it has saved "+text, func() bool {
		paths, _ := filepath.Glob(filepath.Join(h.dir, "config-*"))
		if len(paths) != 1 {
			return false
		}
		data, err := os.ReadFile(paths[0])
		return err == nil && strings.Contains(string(data), text)
	})
}

func TestAFleetThatDiesWithItsRedisPutsItsSettingsBack(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	operator := join(t, s, eventsOnly)
	operator.Set("app", "limit", "19", "greeting", "outdated")
	fleet := []*host{startHost(t, s.Addr, t.TempDir()), startHost(t, s.Addr, t.TempDir()), startHost(t, s.Addr, t.TempDir())}
	fleet[0].hasSaved("outdated")
	fleet[0].kill() // it misses what follows
	apply(t, operator, rollcall.Change{Set: map[string]string{"limit": "20", "unbound": "the last"}, Delete: []string{"greeting"}, Force: true})
	for _, h := range fleet[1:] {
		h.hasSaved("the last")
		h.kill()
	}
	s.Kill()

	// One starts before Redis, and is then overtaken by the one with the oldest copy.
	link := redistest.NewProxy(t, s.Addr)
	link.Cut()
	early := startHost(t, link.Addr, fleet[1].dir)
	early.has("20 hello")
	s.Restart()
	require.Empty(t, s.Keys())
	outdated := startHost(t, s.Addr, fleet[0].dir)
	outdated.has("19 outdated")
	late := startHost(t, s.Addr, fleet[2].dir)
	late.has("20 hello")
	link.Restore()

	outdated.has("20 hello")
	assert.Equal(t, map[string]string{"limit": "20", "unbound": "the last"}, testbed.Values(operator.Read("app")))
	operator.Set("app", "limit", "21")
	for _, h := range []*host{early, outdated, late} {
		h.has("21 hello")
		assert.NotContains(t, h.out.String(), "10 ", "the default")
	}
	assert.NotContains(t, early.out.String()+late.out.String(), "outdated")
}
