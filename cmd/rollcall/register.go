package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/tool/sidecar"
)

func registerCommand() *cli.Command {
	return &cli.Command{
		Name: "register", ArgsUsage: "SERVICE ADDR [-- COMMAND [ARG...]]", Usage: "list any server as an instance, until interrupted or until COMMAND ends",
		Description: "COMMAND is drained before it gets a signal to stop, and its exit code is passed on.\n\n" + examples(
			"rollcall register postgres 10.0.0.7:5432 --check tcp --meta zone=a",
			"rollcall register thumbs :8000 --check /healthz -- python3 worker.py"),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "id", Usage: "the instance's `ID` (default: its address)"},
			&cli.IntFlag{Name: "weight", Value: 100, Config: cli.IntegerConfig{Base: 10}, Usage: "its `SHARE` of calls, from 1 to 1000000"},
			&cli.StringSliceFlag{Name: "meta", Aliases: []string{"metadata"}, Usage: "metadata as `KEY=VALUE`"},
			&cli.StringFlag{Name: "lane", Usage: "give it only the calls of this `LANE`, as for a branch build"},
			&cli.StringFlag{Name: "check", Usage: "drain it while this `CHECK` fails: tcp, an HTTP path on ADDR, or a URL"},
			&cli.DurationFlag{Name: "check-interval", Value: time.Second, Usage: "`TIME` between checks"},
			&cli.StringFlag{Name: "stop-signal", Usage: "also drain on `SIGNAL`, such as WINCH or USR1, before COMMAND gets it; give the image's STOPSIGNAL"},
			&cli.DurationFlag{Name: "ttl", Value: 10 * time.Second, Usage: "the lease's `TIME`, as in its callers' Options; the drain takes about a third of it"},
		},
		Action: register,
	}
}

func register(ctx context.Context, cmd *cli.Command) error {
	car, err := sidecarOf(cmd)
	if err != nil {
		return err
	}
	client, host, disconnect, err := openAt(cmd, rollcall.Options{TTL: cmd.Duration("ttl"), Logger: car.Log})
	if err != nil {
		return err
	}
	defer disconnect()
	car.Registry = client

	signals := make(chan os.Signal, 8)
	signal.Notify(signals, car.Signals()...)
	defer signal.Stop(signals)
	if err := ctx.Err(); err != nil { // a signal came before Notify
		return err
	}
	code, err := car.Run(signals)
	switch {
	case code != 0:
		return exitCode(code)
	case store.Refused(err):
		return unusable(host, errors.Unwrap(err))
	}
	return err
}

func sidecarOf(cmd *cli.Command) (_ *sidecar.Sidecar, err error) {
	// The parser drops the --, and without one it would take the command's flags for ours.
	var command []string
	if all := cmd.Root().Args().Slice(); slices.Contains(all, "--") {
		command = all[slices.Index(all, "--")+1:]
	}
	if cmd.NArg() != 2+len(command) {
		return nil, misuse(cmd, "usage: %s %s", cmd.FullName(), cmd.ArgsUsage)
	}
	car := &sidecar.Sidecar{
		Instance: rollcall.Instance{
			Service: cmd.Args().Get(0), Addr: cmd.Args().Get(1),
			ID: cmd.String("id"), Weight: cmd.Int("weight"), Lane: strings.TrimSpace(cmd.String("lane")), Metadata: map[string]string{},
		},
		Interval: cmd.Duration("check-interval"),
		Log:      slog.New(slog.NewTextHandler(cmd.Root().ErrWriter, nil)),
	}
	if err := limits.CheckWeight(car.Instance.Weight); err != nil { // Register would take 0 for the default
		return nil, misuse(cmd, "%v", err)
	}
	if cmd.IsSet("lane") && car.Instance.Lane == "" { // as from an unset shell variable
		return nil, misuse(cmd, "--lane is empty; without a lane it would get everyone's calls")
	}
	if car.Interval < 10*time.Millisecond {
		return nil, misuse(cmd, "--check-interval is %v; the least is 10ms", car.Interval)
	}
	for _, pair := range cmd.StringSlice("meta") {
		key, value, ok := strings.Cut(pair, "=")
		key = strings.TrimSpace(key)
		if _, repeated := car.Instance.Metadata[key]; !ok || key == "" || repeated {
			return nil, misuse(cmd, "--meta %s: write KEY=VALUE, once for each key", limits.Quote(pair))
		}
		car.Instance.Metadata[key] = value
	}
	if cmd.IsSet("check") {
		if car.Check, err = sidecar.ParseCheck(cmd.String("check")); err != nil {
			return nil, misuse(cmd, "--check: %v", err)
		}
	}
	if cmd.IsSet("stop-signal") {
		if car.StopSignal, err = sidecar.ParseStopSignal(cmd.String("stop-signal")); err != nil {
			return nil, misuse(cmd, "--stop-signal: %v", err)
		}
	}
	if len(command) > 0 {
		if _, err := exec.LookPath(command[0]); err != nil { // before the ID is taken from a process that may have it
			return nil, fmt.Errorf("cannot start the command: %w", err)
		}
		car.Child = exec.Command(command[0], command[1:]...)
		car.Child.Stdin, car.Child.Stdout, car.Child.Stderr = cmd.Root().Reader, cmd.Root().Writer, cmd.Root().ErrWriter
	}
	return car, nil
}
