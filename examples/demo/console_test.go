package main

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// startConsole returns the console's URL, and the demo's input and output.
func startConsole(t *testing.T) (url string, in io.Writer, out *testbed.Buffer) {
	testbed.Slow(t)
	t.Parallel()
	typed, in := io.Pipe()
	out, ended := new(testbed.Buffer), make(chan error, 1)
	go func() {
		ended <- demoredis.Run("", out, func(_ context.Context, r *demoredis.Redis, out io.Writer) error {
			return runConsole(t.Context(), r, typed, out)
		})
	}()
	t.Cleanup(func() {
		assert.NoError(t, testbed.Receive(t, ended))
		assert.NoError(t, typed.Close())
	})
	redistest.Until(t, "the URL is printed", func() bool {
		require.Empty(t, ended)
		url = regexp.MustCompile(`http://\S+`).FindString(out.String())
		return url != ""
	})
	return url, in, out
}

func TestABadBuildIsWithdrawnAndAGoodOneReleased(t *testing.T) {
	bake = time.Second
	_, in, out := startConsole(t)
	for _, step := range []struct {
		typed   string
		outcome []string
	}{{" Bad\r\n", []string{"withdrew version=2.6.0"}}, {"good\n", []string{"step 2", "step 3", "released version=2.5.0"}}} {
		_, err := io.WriteString(in, step.typed)
		require.NoError(t, err)
		before := len(out.String())
		for _, text := range step.outcome {
			// A step waits for enough calls, and a busy machine makes few.
			require.Eventually(t, func() bool { return strings.Contains(out.String()[before:], text) }, 5*redistest.Patience, 50*time.Millisecond, "no %q in: %s", text, out)
		}
	}
}

func TestConsoleShowsTheSickInstanceAndTheCanary(t *testing.T) {
	url, _, _ := startConsole(t)
	get := func(host string) string {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		require.NoError(t, err)
		req.Host = host
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		page, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		return string(page)
	}

	redistest.Until(t, "the overview shows both", func() bool {
		page := get("")
		return regexp.MustCompile(sickly+"</a> of .*pay</a> is avoided").MatchString(page) && strings.Contains(page, "has a canary in 1 of 3 processes")
	})
	assert.Equal(t, "open the URL that the demo printed\n", get("elsewhere.example"))
}
