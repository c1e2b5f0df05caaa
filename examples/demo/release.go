package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

const (
	released    = "stock"
	stableBuild = "2.4.1"
)

// builds are the new versions of the released service. The bad one fails every third call.
var builds = map[string]string{"good": "2.5.0", "bad": "2.6.0"}

// startNewBuilds gives them no share before they register, so that they get no call.
func (s *shop) startNewBuilds(ctx context.Context, rc *rollcall.Client) error {
	_, err := rc.Config(rollcall.RoutesConfig).Apply(ctx, rollcall.Change{Author: "demo", Set: map[string]string{
		released + ".split": fmt.Sprintf("version=%s 0%%, version=%s 0%%", builds["good"], builds["bad"]),
		"*.timeout":         "2s",
	}})
	if err == nil {
		err = s.start(ctx, shopService{name: released}, 3, builds["good"])
	}
	if err == nil {
		err = s.start(ctx, shopService{name: released}, 4, builds["bad"])
	}
	return err
}

// releaseOnRequest releases the build that each line of in names, until ctx ends.
func releaseOnRequest(ctx context.Context, rc *rollcall.Client, in io.Reader, out io.Writer) {
	typed := make(chan string)
	go func() {
		for lines := bufio.NewScanner(in); lines.Scan(); {
			select {
			case typed <- strings.ToLower(strings.TrimSpace(lines.Text())):
			case <-ctx.Done():
				return
			}
		}
	}()
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format+"\n", args...) }
	for {
		select {
		case word := <-typed:
			if version, known := builds[word]; known {
				release(ctx, rc, "version="+version, say)
			}
			say("Type good or bad, then Enter.")
		case <-ctx.Done():
			return
		}
	}
}

var bake = 8 * time.Second

// release runs the code of the command that it prints. A program of your own would run the command.
func release(ctx context.Context, rc *rollcall.Client, match string, say func(string, ...any)) {
	say("$ rollcall -n shop release %s %s --steps 10%%,30%%,60%% --bake %v --min-calls 30", released, match, bake)
	_, err := ops.Operator{Client: rc}.Release(ctx, ops.Release{Service: released, Match: match, Author: "demo"}, ops.Steps{
		Shares: []int{10, 30, 60}, Bake: bake, MinCalls: 30, Timeout: time.Minute,
		Taken: func(step ops.Step) {
			say("step %d: %d%% of the calls go to %s", step.Number, step.Target.Percent, match)
		},
		Passed:  func(j ops.Judgment) { say("%s", strings.Join(j.Basis, "\n")) },
		Delayed: func(cause error) { say("waiting: %v", cause) },
	})
	if err != nil {
		say("%v", err)
		return
	}
	say("released %s: it is now one instance among the others", match)
}
