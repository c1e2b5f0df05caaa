package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// scrape runs the example until it has made a call, and returns its metrics.
func scrape(t *testing.T) string {
	s := redistest.Mini(t)
	t.Setenv("REDIS_URL", "redis://"+s.Addr)
	t.Setenv("ROLLCALL_NAMESPACE", "")
	checkout := httptest.NewServer(http.NotFoundHandler())
	defer checkout.Close()
	testbed.Join(t, s, testbed.Steady).Must(rollcall.Instance{Service: "checkout", Addr: checkout.Listener.Addr().String()})

	ctx, stop := context.WithCancel(t.Context())
	ln, ended := redistest.Listen(t), make(chan error, 1)
	go func() { ended <- run(ctx, ln) }()
	get := func() string {
		resp, err := http.Get("http://" + ln.Addr().String() + "/metrics")
		require.NoError(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return string(body)
	}
	redistest.Until(t, "a call is counted", func() bool {
		return strings.Contains(get(), `rollcall_call_outcome="ok",rollcall_service_name="checkout"`)
	})
	metrics := get() // the scrape that showed the call may have read its gauges before Redis first answered
	stop()
	require.NoError(t, testbed.Receive(t, ended))
	return metrics
}

func TestItServesWhatTheAlertsAndTheManualName(t *testing.T) {
	metrics := scrape(t)
	for _, path := range []string{"alerts.yml", "../../docs/monitoring.md"} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		names := regexp.MustCompile(`rollcall_\w+`).FindAllString(string(text), -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			assert.Regexp(t, `\b`+name+`\b`, metrics, path)
		}
	}
}

func TestPrometheusTakesTheMetrics(t *testing.T) {
	promtool(t, scrape(t), "check", "metrics")
}

func TestEachAlertFiresForItsTroubleAlone(t *testing.T) {
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")
}

func promtool(t *testing.T, input string, args ...string) {
	cmd := exec.Command("promtool", args...)
	if cmd.Err != nil && os.Getenv("CI") != "true" {
		t.Skip("no promtool: install Prometheus")
	}
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
