package rollcallui_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallui"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A site is a console on a Redis of its own, where the user "ada" may write.
type site struct {
	t       *testing.T
	redis   *redistest.Server
	console *testbed.Node
	handler http.Handler
	url     string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return siteOn(t, redistest.Mini(t))
}

func siteOn(t *testing.T, server *redistest.Server) *site {
	s := &site{t: t, redis: server, console: testbed.Join(t, server, testbed.Steady)}
	s.handler = rollcallui.New(s.console.Client, rollcallui.Options{
		Authorize: func(*http.Request) (string, bool, error) { return "ada", true, nil },
	})
	return s.serving(s.handler)
}

// serving returns the site behind another handler.
func (s site) serving(handler http.Handler) *site {
	web := httptest.NewServer(handler)
	s.t.Cleanup(web.Close)
	s.url = web.URL
	return &s
}

func (s *site) process(host string) *testbed.Node {
	opts := testbed.Steady
	opts.Labels = map[string]string{"host": host}
	return testbed.Join(s.t, s.redis, opts)
}

// avoid has a process call a service, and fail to reach some instances, until the test ends.
func (s *site) avoid(caller *testbed.Node, service string, ids ...string) {
	testbed.StartLoad(s.t, 1, func() error {
		inst, done, err := caller.Begin(s.t.Context(), service)
		if err == nil && slices.Contains(ids, inst.ID) {
			err = rollcall.ErrUnreachable
		}
		done(err)
		return nil
	})
}

// processID waits until a process on host is listed as serving.
func (s *site) processID(host string) (id string) {
	redistest.Until(s.t, host+" is listed", func() bool {
		processes, _ := s.console.Processes(s.t.Context())
		at := slices.IndexFunc(processes, func(p rollcall.Process) bool { return p.Labels["host"] == host && len(p.Serves) > 0 })
		if at >= 0 {
			id = processes[at].ID
		}
		return at >= 0
	})
	return id
}

type settings struct {
	Limit    int           `config:"limit" default:"10"`
	Timeout  time.Duration `config:"timeout" default:"2s"`
	Note     string        `config:"note" default:""`
	Password string        `config:"password,secret" default:"default-hunter2"`
}

func (s *settings) Validate() error {
	if s.Limit < 1 {
		return errors.New("limit must be at least 1")
	}
	return nil
}

// bind starts a process that binds the config "shop".
func (s *site) bind(host string) *rollcall.Binding[settings] {
	binding := testbed.Bind[settings](s.process(host), "shop")
	s.shows("/config?name=shop", host)
	return binding
}

func (s *site) read(config string) rollcall.ConfigState {
	state, err := s.console.Config(config).Read(s.t.Context())
	require.NoError(s.t, err)
	return state
}

type answer struct {
	status int
	header http.Header
	body   string
	path   string // that was asked for, without the query
}

// do sends a request with the headers' names and values in turn. It is safe on any goroutine.
func (s *site) do(method, path, body string, headers ...string) answer {
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		return answer{body: err.Error()}
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	content, _ := io.ReadAll(resp.Body) // a cut shows in what the test asserts
	_ = resp.Body.Close()
	return answer{resp.StatusCode, resp.Header, string(content), req.URL.Path}
}

func (s *site) get(path string, headers ...string) answer {
	return s.do(http.MethodGet, path, "", headers...)
}

// post sends a form with the fields' names and values in turn.
func (s *site) post(path string, fields ...string) answer {
	return s.do(http.MethodPost, path, formOf(fields), "Content-Type", "application/x-www-form-urlencoded")
}

// press is post as a browser sends it.
func (s *site) press(path string, fields ...string) answer {
	return s.do(http.MethodPost, path, formOf(fields), "Content-Type", "application/x-www-form-urlencoded", "Origin", s.url)
}

func formOf(fields []string) string {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Add(fields[i], fields[i+1])
	}
	return form.Encode()
}

var tag = regexp.MustCompile(`<[^>]*>`)

// textOf is what a person reads of some HTML, with single spaces.
func textOf(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(markup, ""))), " ")
}

func (a answer) text() string { return textOf(a.body) }

// field returns one text of a JSON object.
func (a answer) field(name string) (text string) {
	var object map[string]json.RawMessage
	_ = json.Unmarshal([]byte(a.body), &object)
	_ = json.Unmarshal(object[name], &text)
	return text
}

// shows waits until a page or a document has text, and returns it.
func (s *site) shows(path, text string) (a answer) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Log(a.text())
		}
	}()
	redistest.Until(s.t, path+" shows "+text, func() bool {
		a = s.get(path)
		return strings.Contains(a.text(), text)
	})
	return a
}

// open follows a page's stream. The function returns the first update that shows a text.
func (s *site) open(page string) (await func(text string) string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*redistest.Patience)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/events"+page, nil)
	require.NoError(s.t, err)
	resp, err := http.DefaultClient.Do(req)
	s.t.Cleanup(cancel)
	require.NoError(s.t, err)
	require.Equal(s.t, "text/event-stream", resp.Header.Get("Content-Type"))
	lines := bufio.NewReader(resp.Body)
	return func(text string) (update string) {
		s.t.Helper()
		for !strings.Contains(textOf(update), text) {
			line, err := lines.ReadString('\n')
			require.NoError(s.t, err, "waiting for %q after: %s", text, textOf(update))
			if data, found := strings.CutPrefix(line, "data: "); found {
				require.NoError(s.t, json.Unmarshal([]byte(data), &update))
			}
		}
		return update
	}
}
