// Package demoredis gives the examples a Redis, and stand-ins for processes.
package demoredis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

// A Redis is the one in REDIS_URL, or an embedded miniredis.
type Redis struct {
	Name string

	url      string
	cleanups []func()
}

// An Example writes what it observes to out.
type Example func(ctx context.Context, r *Redis, out io.Writer) error

// Main runs example as a program.
func Main(example Example) {
	if err := Run(os.Getenv("REDIS_URL"), os.Stdout, example); err != nil {
		log.Fatal(err)
	}
}

// Run runs example on the Redis at url or, if that is empty, on a miniredis.
func Run(url string, out io.Writer, example Example) error {
	r := &Redis{Name: "the Redis in REDIS_URL", url: url}
	if url == "" {
		mini, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer mini.Close()
		r.Name, r.url = "an embedded miniredis", "redis://"+mini.Addr()
	}
	defer func() {
		for _, cleanup := range r.cleanups {
			cleanup()
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return example(ctx, r, out)
}

// A Process has its own connections to Redis, as a real one would.
type Process struct {
	*rollcall.Client
	rdb *redis.Client
}

// Process returns one that ends with the example.
func (r *Redis) Process(opts rollcall.Options) (*Process, error) {
	redisOpts, err := redis.ParseURL(r.url)
	if err != nil { // which may quote the password
		return nil, errors.New("REDIS_URL is not a URL such as redis://localhost:6379/0")
	}
	p := &Process{rdb: redis.NewClient(redisOpts)}
	if p.Client, err = rollcall.New(p.rdb, opts); err != nil {
		return nil, errors.Join(err, p.rdb.Close())
	}
	r.cleanups = append(r.cleanups, func() { _, _ = p.Close(), p.rdb.Close() })
	return p, nil
}

// Crash stops the process without a word to Redis.
func (p *Process) Crash() { _, _ = p.rdb.Close(), p.Close() }

// Until waits for something that another process does.
func Until(ctx context.Context, what string, holds func() bool) error {
	for !holds() && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("waiting until %s: %w", what, err)
	}
	return nil
}
