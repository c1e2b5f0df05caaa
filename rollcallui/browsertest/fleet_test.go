package browsertest

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallui"
)

// A fleet is a Redis and its console, which is mounted under a prefix.
type fleet struct {
	t       *testing.T
	redis   *redistest.Server
	console *testbed.Node
	web     *httptest.Server
}

// start returns ada's tab.
func start(t *testing.T) (*fleet, *tab) {
	testbed.Slow(t)
	t.Parallel()
	f := &fleet{t: t, redis: redistest.Mini(t)}
	f.console = f.process("console")
	mux := http.NewServeMux()
	mux.Handle("/{user}/rollcall/", rollcallui.New(f.console.Client, rollcallui.Options{
		Authorize: func(r *http.Request) (string, bool, error) {
			return r.PathValue("user"), r.PathValue("user") != "reader", nil
		},
	}))
	f.web = httptest.NewServer(mux)
	t.Cleanup(f.web.Close)
	return f, f.tabOf("ada")
}

func (f *fleet) tabOf(user string) *tab { return openTab(f.t, f.web.URL+"/"+user+"/rollcall/") }

func (f *fleet) process(host string) *testbed.Node {
	opts := testbed.Steady
	opts.RefreshInterval *= 10
	opts.Namespace, opts.Labels = "staging", map[string]string{"host": host}
	return testbed.Join(f.t, f.redis, opts)
}

type settings struct {
	Limit    int              `config:"limit" default:"10"`
	Express  bool             `config:"express" default:"false"`
	Fee      float64          `config:"fee" default:"1.5"`
	Note     string           `config:"note" default:""`
	Password string           `config:"password,secret" default:""`
	Prices   map[string]int64 `config:"prices" default:"{}"`
}

func (s *settings) Validate() error {
	if s.Limit < 1 {
		return errors.New("limit must be at least 1")
	}
	return nil
}

func (f *fleet) bind(host string) *rollcall.Binding[settings] {
	return testbed.Bind[settings](f.process(host), "shop")
}

// avoid has a process call a service, and fail to reach one instance, until the test ends.
func (f *fleet) avoid(caller *testbed.Node, service, id string) {
	testbed.StartLoad(f.t, 1, func() error {
		inst, done, err := caller.Begin(f.t.Context(), service)
		if err == nil && inst.ID == id {
			err = rollcall.ErrUnreachable
		}
		done(err)
		return nil
	})
}
