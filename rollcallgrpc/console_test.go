package rollcallgrpc_test

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallui"
)

func TestTheConsoleShowsGRPCCallersAndItsDrainMovesTheirCalls(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	r, opts := redistest.Mini(t), testbed.Steady
	providers := testbed.Join(t, r, opts)
	a, b := provide(t, providers, "a", 100), provide(t, providers, "b", 100)
	opts.Labels = map[string]string{"host": "caller-host"}
	caller := dial(t, testbed.Join(t, r, opts))
	console := httptest.NewServer(rollcallui.New(testbed.Join(t, r, testbed.Steady).Client, rollcallui.Options{
		Authorize: func(*http.Request) (string, bool, error) { return "ada", true, nil },
	}))
	t.Cleanup(console.Close)
	client := console.Client()
	client.Timeout = redistest.Patience
	shows := func(page, pattern string) {
		t.Helper()
		stream, err := client.Get(console.URL + "/events/" + page)
		require.NoError(t, err)
		defer func() { _ = stream.Body.Close() }()
		for updates, update := bufio.NewReader(stream.Body), ""; !regexp.MustCompile(pattern).MatchString(update); {
			update, err = updates.ReadString('\n')
			require.NoError(t, err, "waiting for %s", pattern)
		}
	}

	a.code.Store(uint32(codes.Internal))
	b.code.Store(uint32(codes.Internal))
	load := testbed.StartLoad(t, 1, caller.try)
	shows("", "fails most of the recent calls of 1 of 1 caller.*and most of the calls fail")
	shows("service?name="+service, "Calls by caller.*caller-host.*100%.*Internal")

	b.code.Store(uint32(codes.OK))
	drained, err := client.PostForm(console.URL+"/drain", url.Values{"service": {service}, "id": {"a"}})
	require.NoError(t, err)
	require.NoError(t, drained.Body.Close())
	shows("", "all well")
	load.Stop()
	assert.Equal(t, map[string]int{"b": 20}, caller.tally(20))
}
