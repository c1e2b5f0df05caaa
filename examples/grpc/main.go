// Command grpc runs a gRPC provider and a consumer that share only the interface,
// and replaces the provider while the consumer runs.
package main

import (
	"context"
	"io"
	"log"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/grpc/consumer"
	"github.com/rollcall/rollcall/examples/grpc/provider"
	"github.com/rollcall/rollcall/examples/internal/demoredis"
)

func main() { demoredis.Main(run) }

func run(ctx context.Context, r *demoredis.Redis, out io.Writer) error {
	say, opts := log.New(out, "", 0), rollcall.Options{Namespace: "grpc", RefreshInterval: time.Second}
	providing, err := r.Process(opts)
	if err != nil {
		return err
	}
	consuming, err := r.Process(opts)
	if err != nil {
		return err
	}
	checkout, err := consumer.New(consuming.Client)
	if err != nil {
		return err
	}
	defer checkout.Close()

	stopPrevious := func(context.Context) error { return nil }
	for _, id := range []string{"the first provider", "its replacement"} {
		stop, err := provider.Start(ctx, providing.Client, id)
		if err != nil {
			return err
		}
		if err := stopPrevious(ctx); err != nil {
			return err
		}
		stopPrevious = stop
		receipt, err := checkout.Buy(ctx, 250)
		if err != nil {
			return err
		}
		say.Println(receipt)
	}
	return stopPrevious(ctx)
}
