// Command service is a main() to copy: live settings, registration, and a
// shutdown that fails no call. It uses the Redis in REDIS_URL or on localhost, and
// listens on ADDR. Once it has run, it can start without Redis, from what it keeps
// in STATE_DIR. VERSION names the build, for a release, and KEY_FILE has the key for
// encrypted secrets.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

// Settings change while the service runs: rollcall config set checkout downgrade=on
type Settings struct {
	Timeout   time.Duration `config:"timeout" default:"2s"`
	Downgrade bool          `config:"downgrade" default:"false"`
}

// Validate keeps a bad revision out of every process.
func (s *Settings) Validate() error {
	if s.Timeout <= 0 {
		return errors.New("timeout must be above 0")
	}
	return nil
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err) // only here, after run's deferred calls
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	redisOptions, err := redis.ParseURL(cmp.Or(os.Getenv("REDIS_URL"), "redis://localhost:6379"))
	if err != nil { // which may quote the password
		return errors.New("REDIS_URL is not a URL such as redis://localhost:6379/0")
	}
	rdb := redis.NewClient(redisOptions)
	defer rdb.Close()
	rc, err := rollcall.New(rdb, rollcall.Options{
		Namespace: os.Getenv("ROLLCALL_NAMESPACE"),
		StateDir:  cmp.Or(os.Getenv("STATE_DIR"), "rollcall-state"), // on a disk that outlasts the process

		DecryptionKeyFile: os.Getenv("KEY_FILE"),
	})
	if err != nil {
		return err
	}
	defer rc.Close()

	settings, err := rollcall.Bind[Settings](ctx, rc.Config("checkout"))
	if err != nil {
		return err
	}
	app := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		now := settings.Get() // one snapshot for the whole request
		_, _ = fmt.Fprintf(w, "timeout %v, downgrade %v\n", now.Timeout, now.Downgrade)
	})
	// With Handler, calls meant for an earlier owner of this address do not run here,
	// and callers keep calling if only the way to Redis is lost.
	server := &http.Server{Handler: rc.Handler(app), ReadHeaderTimeout: 5 * time.Second}

	// Listen before registering, so that the first caller finds the port open.
	// For callers on other machines, set ADDR=:8080.
	ln, err := net.Listen("tcp", cmp.Or(os.Getenv("ADDR"), "127.0.0.1:0"))
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(ln) }()

	reg, err := rc.Register(ctx, rollcall.Instance{
		Service: "checkout", Addr: ln.Addr().String(),
		Metadata: map[string]string{"version": cmp.Or(os.Getenv("VERSION"), "v1")},
	})
	if err != nil {
		return err
	}
	defer reg.Unregister()
	log.Println("serving at", reg.Instance().Addr)

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		stop() // a second signal ends the process at once
	}

	// First callers stop sending, then the calls in flight finish.
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	if err := reg.Drain(ctx); err != nil {
		log.Println(err)
	}
	return server.Shutdown(ctx)
}
