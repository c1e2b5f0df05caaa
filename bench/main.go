//go:build linux

// Command bench runs rollcall and its peers in turn, and prints the tables of
// docs/performance.md. It starts its own redis-server (REDIS_SERVER or PATH), etcd
// and Consul (CONSUL or PATH) on loopback. Run it in its own directory, where it builds
// its workers. Arguments name the parts to run; the default is all.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

type part struct {
	name string
	run  func()
}

func (p part) String() string { return p.name }

var parts = []part{
	{"pick", benchPick}, {"begin", benchBegin}, {"hash", benchHash}, {"get", benchGet},
	{"sick", benchSick}, {"failing", benchFailing}, {"judge", benchJudge}, {"traffic", benchTraffic}, {"transport", benchTransport}, {"grpc", benchGRPC},
	{"hedge", benchHedge}, {"retry", benchRetry}, {"split", benchSplit},
	{"release", benchRelease}, {"write", benchWrite}, {"spread", benchSpread}, {"register", benchRegister},
	{"processes", benchProcesses}, {"growth", benchGrowth}, {"outage", benchOutage}, {"stall", benchStall}, {"load", benchLoad},
	{"scale", benchScale}, {"restart", benchRestart}, {"table", benchTable}, {"rollout", benchRollout},
	{"routed-pick", benchRoutedPick}, {"zones", benchZones}, {"route-change", benchRouteChange},
	{"large", benchLarge}, {"oversized", benchOversized}, {"encrypted", benchEncrypted},
	{"console", benchConsole},
}

var (
	ctx   = context.Background()
	quiet = slog.New(slog.DiscardHandler)
	short = flag.Bool("short", false, "run small forms, to see that the parts work")
)

// sized returns a size or a duration for the full run, or the one for -short.
func sized[T any](full, small T) T {
	if *short {
		return small
	}
	return full
}

func main() {
	profile := flag.String("cpuprofile", "", "write a CPU profile to `file`")
	flag.Parse()
	switch flag.Arg(0) { // the roles of child processes
	case "as-backend":
		runBackend(flag.Arg(1), flag.Arg(2), flag.Arg(3))
		return
	case "as-caller":
		runCaller(flag.Arg(1), flag.Arg(2), flag.Arg(3), flag.Arg(4))
		return
	case "as-etcd":
		runEtcd(flag.Arg(1), flag.Arg(2), flag.Arg(3))
		return
	}
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			log.Fatalf("there is no part %q; there are %v", name, parts)
		}
	}
	var failed []part
	defer func() { // last, after the clean-up
		if len(failed) > 0 {
			log.Fatal("these parts failed: ", failed)
		}
	}()
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}

	scratch = must(os.MkdirTemp("", "rollcall-bench"))
	defer func() { _ = os.RemoveAll(scratch) }()
	logging.Disable()

	cpu := regexp.MustCompile(`model name\s*: .*`).FindString(string(must(os.ReadFile("/proc/cpuinfo"))))
	_, cpu, _ = strings.Cut(cpu, ": ")
	fmt.Printf("%s, %d cores, %s, %s\n", cpu, runtime.NumCPU(), runtime.Version(), redisVersion())
	for _, p := range parts {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), p.name) {
			if !p.completes() {
				failed = append(failed, p)
			}
			runtime.GC()
		}
	}
	summarize()
}

// completes runs the part. One that fails does not cost the run the others.
func (p part) completes() (ok bool) {
	began := time.Now()
	defer func() {
		if cause := recover(); cause != nil {
			fmt.Printf("\nFailed: %v\n%s", cause, debug.Stack())
		}
		fmt.Printf("\n(%v; load average %s)\n", time.Since(began).Round(time.Second), loadAverage())
	}()
	fmt.Printf("\n## %s\n", p.name)
	p.run()
	return true
}

// loadAverage is that of the last minute. It shows whether other work disturbed a part.
func loadAverage() string {
	return strings.Fields(string(must(os.ReadFile("/proc/loadavg"))))[0]
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// check panics, so that deferred calls stop the servers.
func check(err error) {
	if err != nil {
		panic(err)
	}
}
