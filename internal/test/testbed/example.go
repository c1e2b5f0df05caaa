package testbed

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

// Prints checks an example program's output on both kinds of server.
func Prints(t *testing.T, want string, run func(redisURL string, out io.Writer) error) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		var out strings.Builder
		require.NoError(t, run("redis://"+s.Addr, &out))
		assert.Equal(t, want, out.String())
	})
}
