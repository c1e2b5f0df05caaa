package main

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestConsoleShowsTheSickInstanceAndTheCanary(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out testbed.Buffer
	ended := make(chan error, 1)
	go func() {
		ended <- demoredis.Run("", &out, func(_ context.Context, r *demoredis.Redis, out io.Writer) error {
			return runConsole(ctx, r, out)
		})
	}()
	var url string
	redistest.Until(t, "the URL is printed", func() bool {
		require.Empty(t, ended)
		url = regexp.MustCompile(`http://\S+`).FindString(out.String())
		return url != ""
	})
	get := func(host string) string {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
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
		return strings.Contains(page, sickly+"</a> of pay is avoided") && strings.Contains(page, "is on trial in 1 of 3 processes")
	})
	assert.Equal(t, "open the URL that the demo printed\n", get("elsewhere.example"))
	interrupt()
	assert.NoError(t, testbed.Receive(t, ended))
}
