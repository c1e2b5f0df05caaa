// Package rollcallui is rollcall's web console and its HTTP API, as one
// [http.Handler]. Mount it in any program, behind that program's own sign-in:
//
//	mux.Handle("/rollcall/", rollcallui.New(rc, rollcallui.Options{Authorize: authorize}))
//
// The handler keeps nothing that is not in Redis, so any number may run, and no
// service depends on one. The command "rollcall serve" runs it with sign-in by token.
package rollcallui

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// Options configure the console. The zero value makes it read-only.
type Options struct {
	// Authorize names the user, for the history, and says whether they may write.
	// An error refuses the request with status 403, and is shown to the user.
	// Nil lets everyone read and nobody write.
	Authorize func(*http.Request) (user string, write bool, err error)

	// MayWrite narrows what a user whom Authorize lets write may change. The kind is
	// "config", "service" or "cache". A service covers its drains and its own keys of
	// the routes config. It is asked for each button of a page, so it must be quick.
	// Nil lets such a user write everything.
	MayWrite func(user, kind, name string) bool
}

// The limits that docs/console.md and docs/http-api.md list.
const (
	maxBodyBytes = 32 << 20
	maxStreams   = 500
	maxWaits     = 2000
	maxWait      = 5 * time.Minute
	streamLife   = 5 * time.Minute // the browser then connects again, and is authorized again
	writeTimeout = 30 * time.Second
	sendTimeout  = 30 * time.Second
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

type console struct {
	Options
	rc      *rollcall.Client
	op      ops.Operator
	source  *source
	routes  *http.ServeMux
	origins http.CrossOriginProtection
	streams slots
	waits   slots
}

// New returns the console and its API for rc's namespace. It does no I/O.
//
// The handler works under any path prefix: in an [http.ServeMux] at a pattern that
// ends in a slash, behind [http.StripPrefix], or behind a proxy that strips it.
//
// Open pages and waits last until their request's context ends, and
// [http.Server.Shutdown] waits for them: cancel the server's BaseContext first.
func New(rc *rollcall.Client, opts Options) http.Handler {
	op := ops.Operator{Client: rc}
	c := &console{
		Options: opts, rc: rc, op: op, source: newSource(op), routes: http.NewServeMux(),
		streams: make(slots, maxStreams), waits: make(slots, maxWaits),
	}
	// No page's path has a further slash, so the same relative link works on all of them, under
	// any prefix. A service's or a config's name goes in the query, where "/" and ".." mean nothing.
	for route, p := range map[string]page{
		"{$}":        {"overview", "overview", overviewPage},
		"service":    {"service", "overview", servicePage},
		"configs":    {"configs", "configs", configsPage},
		"config":     {"config", "configs", configPage},
		"history":    {"history", "configs", historyPage},
		"difference": {"difference", "configs", differencePage},
		"processes":  {"processes", "processes", processesPage},
		"changes":    {"events", "events", eventsPage}, // "events/" is taken by the streams
		"caches":     {"caches", "caches", cachesPage},
	} {
		c.routes.Handle("GET /"+route, c.servePage(p))
		c.routes.Handle("GET /events/"+route, c.serveStream(p))
	}
	for route, handler := range map[string]http.Handler{
		"/static/{file}": http.HandlerFunc(serveAsset),

		"/api/v1/services":           endpoint(c.getServices),
		"/api/v1/services/{name...}": endpoint(c.getService),
		"/api/v1/processes":          endpoint(c.getProcesses),
		"/api/v1/configs":            endpoint(c.getConfigs),
		"/api/v1/configs/{name...}":  endpoint(c.getConfig),
		"/api/v1/prometheus":         endpoint(c.getTargets),
	} {
		c.routes.Handle("GET "+route, handler)
	}
	for pattern, route := range c.writeRoutes() {
		c.routes.Handle(pattern, endpoint(route.serve))
	}
	c.routes.Handle("/api/", endpoint(noSuchRoute))
	c.routes.HandleFunc("/", noSuchPage)
	return c
}

// writeRoutes lists every route that is not a GET.
func (c *console) writeRoutes() map[string]writeRoute {
	return map[string]writeRoute{
		"POST /drain":      {c.drainNeeds, action(c.drain)},
		"POST /invalidate": {namedInForm("cache", cacheNamed), action(c.invalidate)},
		"POST /change":     {changeNeeds, action(c.change)},
		"POST /canary":     {namedInForm("config", configNamed), action(c.steerCanary)},

		"PATCH /api/v1/configs/{name...}": {patchNeeds, c.patchConfig},
	}
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	inner := ownPath(r)
	if sent, _, _ := strings.Cut(r.RequestURI, "?"); inner == "/" && sent != "" && !strings.HasSuffix(sent, "/") {
		// Relative links need the slash. http.Redirect would make this one absolute, and lose a proxy's prefix.
		header.Set("Location", "./"+path.Base(sent)+"/")
		w.WriteHeader(http.StatusFound)
		return
	}
	who, err := c.admit(r)
	if err != nil {
		refuse(w, inner, err)
		return
	}
	r = r.Clone(context.WithValue(saved.Suppress(r.Context()), userKey{}, who))
	r.URL.RawPath = inner
	r.URL.Path, _ = url.PathUnescape(inner) // it is part of an EscapedPath
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	c.routes.ServeHTTP(w, r)
}

// ownPath returns r's escaped path below the place where the console is mounted. If
// http.StripPrefix has not removed that part, it is as many segments as the mux's pattern has.
func ownPath(r *http.Request) string {
	inner := r.URL.EscapedPath()
	sent, err := url.ParseRequestURI(r.RequestURI)
	stripped := err == nil && sent.Path != r.URL.Path
	if isSubtree := strings.HasSuffix(r.Pattern, "/") || strings.HasSuffix(r.Pattern, "...}"); isSubtree && !stripped {
		segments := strings.SplitN(inner, "/", strings.Count(r.Pattern, "/")+1)
		inner = segments[len(segments)-1]
	}
	return "/" + strings.TrimPrefix(inner, "/")
}

type userKey struct{}

func userOf(r *http.Request) user { return r.Context().Value(userKey{}).(user) }

// admit authorizes a request, and every request passes it. Whatever is not a GET or a HEAD counts as a write.
func (c *console) admit(r *http.Request) (who user, err error) {
	who.rights = c.MayWrite
	if c.Authorize != nil {
		if who.Name, who.MayWrite, err = c.Authorize(r); err != nil {
			return who, failure(http.StatusForbidden, "%w", err)
		}
	}
	switch {
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		return who, nil
	case c.origins.Check(r) != nil:
		return who, failure(http.StatusForbidden, "a write from another site is refused")
	case !who.MayWrite:
		return who, failure(http.StatusForbidden, "you may read here, but not write")
	}
	return who, nil
}

func refuse(w http.ResponseWriter, route string, err error) {
	if strings.HasPrefix(route, "/api/") {
		sendError(w, err)
	} else {
		http.Error(w, message(err), statusOf(err))
	}
}

// slots bound how many requests of a kind may be held open.
type slots chan struct{}

func (s slots) take() (release func(), err error) {
	select {
	case s <- struct{}{}:
		return func() { <-s }, nil
	default:
		return nil, failure(http.StatusTooManyRequests, "%d such requests are open already, which is the limit; try again later", cap(s))
	}
}

// allow lets the response take that long from now, whatever the server's WriteTimeout.
func allow(w http.ResponseWriter, d time.Duration) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(d)) // if w cannot do that, the server's timeout applies
}

// writeContext bounds a write, and ends it when its client leaves. Where an action
// takes several writes, package ops finishes them all the same.
func writeContext(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Context(), writeTimeout)
}

// bodyError words a failure to read a request's body.
func bodyError(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return failure(http.StatusRequestEntityTooLarge, "the request is larger than %d MiB, which is the limit", maxBodyBytes>>20)
	}
	return failure(http.StatusBadRequest, "the request's body cannot be read: %w", err)
}
