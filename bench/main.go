//go:build linux

// Command bench runs rollcall and its peers in turn, and prints the tables of
// docs/performance.md. It starts its own redis-server (REDIS_SERVER or PATH) and
// etcd on loopback. Arguments name the parts to run; the default is all.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
)

type part struct {
	name string
	run  func()
}

var parts = []part{
	{"pick", benchPick}, {"begin", benchBegin}, {"hash", benchHash}, {"get", benchGet},
	{"spread", benchSpread}, {"register", benchRegister},
	{"scale", benchScale}, {"idle", benchIdle}, {"restart", benchRestart}, {"table", benchTable},
}

var ctx = context.Background()

func main() {
	profile := flag.String("cpuprofile", "", "write a CPU profile to `file`")
	flag.Parse()
	switch flag.Arg(0) { // the roles of child processes
	case "as-etcd":
		runEtcd(flag.Arg(1), flag.Arg(2), flag.Arg(3))
		return
	case "as-follower":
		runFollower(flag.Arg(1))
		return
	}
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			log.Fatalf("there is no part %q; see docs/performance.md", name)
		}
	}
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}

	cpu := regexp.MustCompile(`model name\s*: .*`).FindString(string(must(os.ReadFile("/proc/cpuinfo"))))
	_, cpu, _ = strings.Cut(cpu, ": ")
	fmt.Printf("%s, %d cores, %s, %s\n", cpu, runtime.NumCPU(), runtime.Version(), redisVersion())
	for _, p := range parts {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), p.name) {
			p.run()
			runtime.GC()
		}
	}
}

// heading starts a Markdown table.
func heading(columns ...string) {
	fmt.Println()
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func ratio(a, b float64) string { return fmt.Sprintf("%.2f", a/b) }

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
