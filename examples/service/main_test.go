//go:build unix

package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestItServesItsSettingsAndDrainsOnASignal(t *testing.T) {
	s := redistest.Mini(t)
	t.Setenv("REDIS_URL", "redis://"+s.Addr)
	t.Setenv("ROLLCALL_NAMESPACE", "")
	t.Setenv("ADDR", "")
	t.Setenv("VERSION", "v2")
	t.Setenv("KEY_FILE", "")
	t.Setenv("STATE_DIR", t.TempDir())
	var logged testbed.Buffer
	log.SetOutput(io.MultiWriter(os.Stderr, &logged))
	defer log.SetOutput(os.Stderr)
	ended := make(chan error, 1)
	go func() { ended <- run() }()
	// It is listed before its Register returns, which a signal would cut short.
	redistest.Until(t, "it has registered", func() bool { return logged.Count("serving at") > 0 })

	n := testbed.Join(t, s, testbed.Steady)
	redistest.Until(t, "it is listed", func() bool { return len(n.List("checkout")) == 1 })
	assert.Equal(t, "v2", n.List("checkout")[0].Metadata["version"])
	require.NoError(t, n.Config("checkout").Wait(t.Context(), n.Set("checkout", "downgrade", "on")))

	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	redistest.Until(t, "it drains", func() bool { return n.List("checkout")[0].Draining })
	resp, err := http.Get("http://" + n.List("checkout")[0].Addr)
	require.NoError(t, err, "it still serves")
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	assert.Equal(t, "timeout 2s, downgrade true\n", string(reply))

	require.NoError(t, testbed.Receive(t, ended))
	n.Sees("checkout")
}
