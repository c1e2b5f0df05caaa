package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func servicesCommand() *cli.Command {
	return &cli.Command{
		Name: "services", Usage: "list the services that have an instance",
		Description: examples("rollcall -n prod services"),
		Action: action(0, 0, func(ctx context.Context, s *session) error {
			services, err := s.ops.Services(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"SERVICE", "INSTANCES", "DRAINING"}}
			for _, service := range services {
				rows = append(rows, []string{service.Name, strconv.Itoa(service.Instances), strconv.Itoa(service.Draining)})
			}
			return s.show(services, rows...)
		}),
	}
}

func instancesCommand() *cli.Command {
	return &cli.Command{
		Name: "instances", ArgsUsage: "SERVICE", Usage: "list a service's instances, and why callers have set one aside",
		Description: examples("rollcall instances pay --watch", "rollcall instances pay --json | jq -r '.[].addr'"),
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "print the list again after each change, until interrupted"}},
		Action: action(1, 1, func(ctx context.Context, s *session) error {
			if s.cmd.Bool("watch") {
				return s.watchInstances(ctx)
			}
			instances, err := s.ops.Instances(ctx, s.args[0])
			if err != nil {
				return err
			}
			return s.showInstances(instances)
		}),
	}
}

func (s *session) watchInstances(ctx context.Context) error {
	return s.ops.WatchInstances(ctx, s.args[0], func(instances []ops.Instance) error {
		if !s.cmd.Bool("json") {
			s.note("-- %s", timestamp(time.Now()))
		}
		return s.showInstances(instances)
	})
}

func (s *session) showInstances(instances []ops.Instance) error {
	rows := [][]string{{"ID", "ADDR", "STATE", "WEIGHT", "LOAD", "STARTED", "METADATA"}}
	for _, i := range instances {
		rows = append(rows, []string{i.ID, i.Addr, instanceState(i), strconv.Itoa(i.Weight), strconv.Itoa(i.Load), timestamp(i.Started), pairs(i.Metadata)})
	}
	if slices.ContainsFunc(instances, func(i ops.Instance) bool { return len(i.Aside) > 0 }) {
		rows[0] = append(rows[0], "SET ASIDE BY")
		for n, i := range instances {
			rows[n+1] = append(rows[n+1], complaints(i.Aside))
		}
	}
	return s.show(instances, rows...)
}

func instanceState(i ops.Instance) string {
	switch {
	case i.LaneDraining:
		return "draining, in lane " + i.Lane
	case i.Lane != "":
		return "in lane " + i.Lane
	case i.Draining:
		return "draining"
	}
	return "serving"
}

// complaints names the first caller with its reason, and counts the rest; the command callers has them all.
func complaints(all []ops.Complaint) string {
	switch len(all) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("%s: %s", all[0].Host, all[0].Reason)
	}
	return fmt.Sprintf("%s and %d more: %s", all[0].Host, len(all)-1, all[0].Reason)
}

func drainCommand(draining bool) *cli.Command {
	name, usage := "drain", "stop new calls to an instance, or to all of a process's, until undrain or until it unregisters"
	if !draining {
		name, usage = "undrain", "lift a drain"
	}
	return &cli.Command{
		Name: name, ArgsUsage: "SERVICE ID", Usage: usage,
		Description: examples("rollcall "+name+" pay 10.0.0.7:8080", "rollcall "+name+" --process KMRWKOX45P4EQW5Q"),
		Flags:       []cli.Flag{&cli.StringFlag{Name: "process", Usage: "every instance of the process with this `ID`, in place of SERVICE and ID"}},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			arguments, drain := 2, drainInstance
			if cmd.IsSet("process") {
				arguments, drain = 0, drainProcess
			}
			if cmd.IsSet("process") && cmd.Args().Present() {
				return misuse(cmd, "give either SERVICE and ID or --process")
			}
			return action(arguments, arguments, func(ctx context.Context, s *session) error { return drain(ctx, s, draining) })(ctx, cmd)
		},
	}
}

func drainInstance(ctx context.Context, s *session, draining bool) error {
	instances, err := s.ops.Drain(ctx, s.args[0], s.args[1], draining)
	if err != nil {
		return err
	}
	if len(instances) == 0 {
		s.note("%s has no lease at the moment; this holds for callers that still call it, and when it returns", s.args[1])
	}
	s.noteDrain(ctx, instances, draining)
	return s.showInstances(instances)
}

func drainProcess(ctx context.Context, s *session, draining bool) error {
	instances, err := s.ops.DrainProcess(ctx, strings.TrimSpace(s.cmd.String("process")), draining)
	if err != nil {
		return err
	}
	s.noteDrain(ctx, instances, draining)
	rows := [][]string{{"SERVICE", "ID", "ADDR", "STATE"}}
	for _, i := range instances {
		rows = append(rows, []string{i.Service, i.ID, i.Addr, instanceState(i)})
	}
	return s.show(instances, rows...)
}

func (s *session) noteDrain(ctx context.Context, instances []ops.Instance, draining bool) {
	if draining {
		s.noteEmptiedServices(ctx, instances)
	} else {
		s.noteSelfDraining(instances)
	}
}

func (s *session) noteEmptiedServices(ctx context.Context, drained []ops.Instance) {
	var services []string
	for _, i := range drained {
		if i.Lane == "" {
			services = append(services, i.Service)
		}
	}
	serves := func(i rollcall.Instance) bool { return !i.Draining }
	for _, service := range slices.Compact(services) {
		if left, err := s.Instances(ctx, service); err == nil && !slices.ContainsFunc(left, serves) {
			s.note("%s now has no instance that takes calls; rollcall undrain lifts a drain", service)
		}
	}
}

func (s *session) noteSelfDraining(undrained []ops.Instance) {
	for _, i := range undrained {
		if stillDrains := i.Draining && i.Lane == "" || i.LaneDraining; stillDrains {
			s.note("%s is still draining, because its own process says so", i.ID)
		}
	}
}

func invalidateCommand() *cli.Command {
	type result struct {
		Cache string `json:"cache"`
		Keys  int    `json:"keys"`
		All   bool   `json:"all"`
	}
	return &cli.Command{
		Name: "invalidate", ArgsUsage: "CACHE [KEY...]", Usage: "drop keys from every process's local cache",
		Description: examples("rollcall invalidate users 42 43", "rollcall invalidate users --all"),
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "all", Usage: "drop everything"}},
		Action: action(1, many, func(ctx context.Context, s *session) error {
			cache, keys, all := s.args[0], s.args[1:], s.cmd.Bool("all")
			what := fmt.Sprintf("%q", keys)
			if all == (len(keys) > 0) {
				return misuse(s.cmd, "give either keys or --all")
			} else if all {
				what = "everything"
			}
			if err := s.ops.Invalidate(ctx, cache, keys); err != nil {
				return err
			}
			return s.show(result{cache, len(keys), all}, []string{fmt.Sprintf("invalidated %s in %s", brief(what), cache)})
		}),
	}
}
