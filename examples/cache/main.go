// Command cache keeps two processes' loading caches in step.
package main

import (
	"context"
	"io"
	"log"
	"sync/atomic"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/internal/demoredis"
)

func main() { demoredis.Main(run) }

func run(ctx context.Context, r *demoredis.Redis, out io.Writer) error {
	say := log.New(out, "", 0)
	var name atomic.Pointer[string] // the database
	var queries atomic.Int64
	query := func(context.Context, int64) (string, error) {
		queries.Add(1)
		return *name.Load(), nil
	}

	var caches [2]*Cache[string]
	for i := range caches {
		p, err := r.Process(rollcall.Options{Namespace: "cache"})
		if err != nil {
			return err
		}
		if caches[i], err = NewCache(ctx, p.Client, "users", query); err != nil {
			return err
		}
	}
	writer, reader := caches[0], caches[1]
	read := func() string {
		user, _ := reader.Get(ctx, 42) // this database never fails
		return user
	}

	name.Store(new("old name"))
	say.Printf("the reader gets %q, and again %q; queries so far: %d", read(), read(), queries.Load())

	name.Store(new("new name"))
	if err := writer.Changed(ctx, 42); err != nil {
		return err
	}
	err := demoredis.Until(ctx, "the invalidation arrives", func() bool { return read() != "old name" })
	say.Printf("after the writer's change it gets %q; queries so far: %d", read(), queries.Load())
	return err
}
