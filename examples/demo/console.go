package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/rollcall/rollcall/examples/internal/demoredis"
	"github.com/rollcall/rollcall/rollcallui"
)

// runConsole serves the console of a shop until ctx ends.
func runConsole(ctx context.Context, r *demoredis.Redis, in io.Reader, out io.Writer) error {
	s := &shop{redis: r}
	defer s.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := s.open(ctx); err != nil {
		return err
	}

	p, err := r.Process(shopOptions(nil))
	if err != nil {
		return err
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	authorize := func(r *http.Request) (user string, write bool, err error) {
		if r.Host != ln.Addr().String() { // a page from elsewhere could have its own name resolve to loopback
			return "", false, errors.New("open the URL that the demo printed")
		}
		return "demo", true, nil
	}
	s.serve(ctx, ln, rollcallui.New(p.Client, rollcallui.Options{Authorize: authorize}))

	_, err = fmt.Fprintf(out, `Using %s.

The console is at http://%s/

A small shop is under load, and its instance %s answers 500 for %v in every %v.
Try the config "checkout": promote its canary, or set max_items to 0.

Two new builds of the service %s are running, and get no calls yet.
Open http://%[2]s/service?name=%[6]s to watch the shares move,
and type good or bad here, then Enter, to release one. Ctrl-C ends the demo.
`, r.Name, ln.Addr(), sickly, sickFor, sickEvery, released)
	if err == nil {
		releaseOnRequest(ctx, p.Client, in, out)
	}
	return err
}

// serve runs an HTTP server until ctx ends.
func (s *shop) serve(ctx context.Context, ln net.Listener, handler http.Handler) {
	web := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = web.Close() })
	s.running.Go(func() { _ = web.Serve(ln) }) // until Close
}
