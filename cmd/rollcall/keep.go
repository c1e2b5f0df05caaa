package main

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/snapshot"
)

func keepConfigsFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "keep-configs", TakesFile: true,
		Usage: "also follow every config, save it in `DIR` with its secrets unmasked, and write back what Redis loses",
	}
}

// keepConfigs starts what --keep-configs asks for. It has a client of its own, so that
// what the console and DNS are asked for stays out of the directory.
func keepConfigs(ctx context.Context, cmd *cli.Command, log *slog.Logger) (stop func(), err error) {
	dir := cmd.String("keep-configs")
	switch {
	case !cmd.IsSet("keep-configs"):
		return func() {}, nil
	case dir == "": // as from an unset shell variable
		return nil, misuse(cmd, "the directory of --keep-configs is empty")
	}
	client, disconnect, err := open(cmd, rollcall.Options{Logger: log, StateDir: dir})
	if err != nil {
		return nil, err
	}
	keeper, err := snapshot.NewKeeper(client, dir, log)
	if err != nil {
		disconnect()
		return nil, fmt.Errorf("--keep-configs: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { keeper.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
		disconnect()
	}, nil
}
