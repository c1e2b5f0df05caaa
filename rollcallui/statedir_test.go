package rollcallui_test

import (
	"io/fs"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallui"
)

func TestBrowsingSavesNothingInTheStateDir(t *testing.T) {
	s := newSite(t)
	s.bind("web-1")
	provider := s.process("web-2")
	provider.Add("pay", "pay-1")
	provider.Add("mail", "mail-1")
	provider.Set("shop", "password", "hunter2")

	opts := testbed.Steady
	opts.StateDir = t.TempDir()
	app := testbed.Join(t, s.redis, opts)
	mounted := s.serving(rollcallui.New(app.Client, rollcallui.Options{
		Authorize: func(*http.Request) (string, bool, error) { return "ada", false, nil },
	}))
	for _, path := range []string{"/", "/service?name=pay", "/config?name=shop", "/api/v1/services/mail", "/api/v1/services/typo", "/api/v1/configs/shop"} {
		require.Less(t, mounted.get(path).status, 500, path)
	}
	await := mounted.open("/config?name=shop")
	provider.Set("shop", "note", "changed meanwhile")
	await("changed meanwhile")

	// What the application itself uses is saved, also if the console followed it first.
	app.Sees("pay", "pay-1")
	redistest.Until(t, "the list is saved", func() bool {
		files, _ := os.ReadDir(opts.StateDir)
		return len(files) > 0
	})
	require.NoError(t, app.Close())
	files, err := fs.Glob(os.DirFS(opts.StateDir), "[^i]*") // all but the directory's index
	require.NoError(t, err)
	assert.Len(t, files, 1)

	restarted := testbed.Join(t, s.redis, opts)
	restarted.Link.Cut()
	assert.Equal(t, []string{"pay-1"}, restarted.IDs("pay"))
}
