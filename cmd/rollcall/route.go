package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/spelling"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

func routeCommand() *cli.Command {
	flags := slices.DeleteFunc(writeFlags(), func(f cli.Flag) bool {
		return !slices.Contains([]string{"wait", "timeout", "message", "author", "dry-run"}, f.Names()[0])
	})
	return &cli.Command{
		Name: "route", ArgsUsage: "[SERVICE [SETTING=VALUE...]]", Usage: "show or set how calls go to a service; '*' is the default for all",
		Description: `Settings, each of which also takes off:
  lanes=on                  calls go to lanes
  'split=version=v2 5%'     that share goes to the instances with that metadata
  near=zone                 stay where that metadata equals the caller's label
  balancer=least-latency    or round-robin, random, consistent-hash, least-load
  timeout=2s                for a call with all its attempts
  try-timeout=300ms         for one attempt
  retries=1                 up to 2, after 502, 503, 504 or Unavailable
  hedge=auto                or a delay, after which a GET also goes to a second instance

` + examples("rollcall route pay 'split=version=v2 5%' timeout=2s retries=1 --wait", "rollcall route '*' near=zone",
			"rollcall route pay --unset split", "rollcall route pay"),
		Flags: append(flags, &cli.StringSliceFlag{Name: "unset", Usage: "remove `SETTING`, so that the default applies"}),
		Action: action(0, many, func(ctx context.Context, s *session) error {
			if s.cmd.IsSet("timeout") && !s.cmd.Bool("wait") {
				return misuse(s.cmd, "--timeout is for --wait; a call's timeout is set as timeout=%v", s.cmd.Duration("timeout"))
			}
			if len(s.args) == 0 && !s.cmd.IsSet("unset") {
				return s.showRoutes(ctx)
			}
			service := strings.TrimSpace(s.cmd.Args().First())
			if service == "" || strings.Contains(service, "=") {
				return misuse(s.cmd, "name the service first, as in: rollcall route pay timeout=2s")
			}
			if len(s.args) > 1 || s.cmd.IsSet("unset") {
				return s.setRoute(ctx, service)
			}
			return s.showRoute(ctx, service)
		}),
	}
}

func (s *session) showRoutes(ctx context.Context) error {
	routes, err := s.ops.Routes(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"SERVICE", "SETTING", "VALUE"}}
	for _, r := range routes {
		for _, setting := range r.Settings {
			if !setting.Default || r.Service == route.AnyService {
				rows = append(rows, []string{r.Service, string(setting.Name), setting.Value})
			}
		}
	}
	err = s.show(routes, rows...)
	for _, r := range routes {
		s.noteProblems(r)
	}
	return err
}

func (s *session) showRoute(ctx context.Context, service string) error {
	r, err := s.ops.Route(ctx, service)
	if err != nil {
		return err
	}
	rows := [][]string{{"SETTING", "VALUE", "FROM"}}
	for _, setting := range r.Settings {
		from := service
		if setting.Default {
			from = route.AnyService
		}
		rows = append(rows, []string{string(setting.Name), setting.Value, from})
	}
	if len(r.Sides) > 0 {
		rows = append(rows, nil, []string{"SIDE", "INSTANCES", "ASKED", "GETS"})
	}
	for _, side := range r.Sides {
		instances := strconv.Itoa(side.Instances)
		if side.Aside > 0 {
			instances += fmt.Sprintf(" (%d set aside)", side.Aside)
		}
		rows = append(rows, []string{side.Name(), instances, fmt.Sprint(side.Asked, "%"), fmt.Sprint(side.Gets, "%")})
	}
	if len(r.Lanes) > 0 {
		rows = append(rows, nil, []string{"LANE", "INSTANCES"})
	}
	for _, lane := range slices.Sorted(maps.Keys(r.Lanes)) {
		rows = append(rows, []string{lane, strconv.Itoa(r.Lanes[lane])})
	}
	err = s.show(r, rows...)
	s.noteProblems(r)
	s.noteIfUnlisted(ctx, service)
	return err
}

func (s *session) noteProblems(r ops.Route) {
	for _, problem := range r.Problems {
		s.note("%s: %s", r.Service, problem)
	}
}

// noteIfUnlisted keeps a slip in the name from passing for the service that was meant.
func (s *session) noteIfUnlisted(ctx context.Context, service string) {
	names, err := s.Services(ctx)
	if err != nil || service == route.AnyService || slices.Contains(names, service) {
		return
	}
	news := fmt.Sprintf("service %s has no instance in namespace %q", limits.Quote(service), s.cmd.String("namespace"))
	if nearest := spelling.Nearest(service, names); nearest != "" {
		news += fmt.Sprintf("; did you mean %q?", nearest)
	}
	s.note("%s", news)
}

func (s *session) setRoute(ctx context.Context, service string) error {
	set, unset := map[string]string{}, []string{}
	for _, assignment := range rejoinSplit(s.args[1:]) {
		typed, value, isAssignment := strings.Cut(assignment, "=")
		if !isAssignment {
			return misuse(s.cmd, "%s is not SETTING=VALUE; put quotes around * and around a value with spaces", limits.Quote(assignment))
		}
		name, err := route.ParseName(typed)
		if err != nil {
			return err
		}
		if _, twice := set[route.Key(service, name)]; twice {
			return misuse(s.cmd, "%s is given twice", name)
		}
		set[route.Key(service, name)] = value
	}
	for _, typed := range s.cmd.StringSlice("unset") {
		name, err := route.ParseName(typed)
		if err != nil {
			return err
		}
		unset = append(unset, route.Key(service, name))
	}
	s.args = []string{rollcall.RoutesConfig} // as for config set
	if err := s.write(ctx, rollcall.Change{Set: set, Delete: unset}, nil); err != nil {
		return err
	}
	s.noteIfUnlisted(ctx, service)
	if r, err := s.ops.Route(ctx, service); err == nil && !s.cmd.Bool("dry-run") {
		s.noteProblems(r)
	}
	return nil
}

// rejoinSplit puts together a split that was typed without quotes, and that the shell has
// cut at its spaces. It ends before the next setting.
func rejoinSplit(args []string) (joined []string) {
	inSplit := false
	for _, arg := range args {
		typed, _, _ := strings.Cut(arg, "=")
		name, err := route.ParseName(typed)
		if last := len(joined) - 1; inSplit && err != nil && !strings.HasSuffix(joined[last], "%") {
			joined[last] += " " + arg
			continue
		}
		joined, inSplit = append(joined, arg), name == route.NameSplit
	}
	return joined
}

// noteRouteChange is for any write to the routes.
func (s *session) noteRouteChange(r ops.Result) {
	if len(r.IgnoredBy) > 0 {
		s.note("%d of the callers will ignore it: %s", len(r.IgnoredBy), few(r.IgnoredBy))
	}
	if s.cmd.Name == "rollback" {
		s.note("a rollback leaves splits as they are; set one with rollcall route")
	}
}
