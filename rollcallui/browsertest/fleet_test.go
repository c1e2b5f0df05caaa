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

func start(t *testing.T) (*fleet, *tab) {
	t.Parallel()
	f := &fleet{t: t, redis: redistest.Mini(t)}
	f.console = f.process("console")
	mux := http.NewServeMux()
	mux.Handle("/tools/rollcall/", rollcallui.New(f.console.Client, rollcallui.Options{
		Authorize: func(*http.Request) (string, bool, error) { return "ada", true, nil },
	}))
	f.web = httptest.NewServer(mux)
	t.Cleanup(f.web.Close)
	return f, openTab(t, f.web.URL+"/tools/rollcall/")
}

func (f *fleet) process(host string) *testbed.Node {
	opts := testbed.Steady
	opts.RefreshInterval *= 10
	opts.Labels = map[string]string{"host": host}
	return testbed.Join(f.t, f.redis, opts)
}

type settings struct {
	Limit    int              `config:"limit" default:"10"`
	Express  bool             `config:"express" default:"false"`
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
