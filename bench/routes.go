//go:build linux

package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/bench/worker/work"
)

// benchRoutedPick has the release and today's code take turns at each loop, with RoundRobin.
func benchRoutedPick() {
	binaries := bothVersions()
	if binaries == nil {
		return
	}
	s := startRedis()
	defer s.stop()
	var workers []worker
	for i, binary := range binaries {
		w := s.worker(binary)
		fleet := work.Fleet{Redis: s.addr, Options: map[string]string{"Namespace": fmt.Sprint(i)}, Processes: 90}
		check(w.rpc.Call("Worker.PrepareRoutes", fleet, nil))
		workers = append(workers, w)
	}
	heading("Pick among 90 instances", "release", "today", "today / release", "allocations")
	for n, loop := range work.RoutedLoops {
		var times [2][]float64
		var allocations []float64
		for range sized(101, 21) {
			for i, w := range workers {
				var cost work.Cost
				check(w.rpc.Call("Worker.Time", loop, &cost))
				if times[i] = append(times[i], cost.Nanoseconds); i == 1 {
					allocations = append(allocations, cost.Allocations)
				}
			}
		}
		limit := []float64{sameSpeed, 2}[n/2]
		row(loop, ns(median(times[0])), ns(median(times[1])), atMost(medianRatio(times[1], times[0]), limit), atMost(math.Round(median(allocations)), 0))
	}
}

// benchZones counts where nine callers' picks go, among nine instances in zones of 1, 4 and 4.
// The callers are the instances of a service of their own, and each picks equally often.
func benchZones() {
	const zonesOfInstances = "abbbbcccc"
	heading("zones of 1, 4 and 4 instances", "busiest instance / even load", "calls that stay local", "that could", "ratio")
	for _, c := range []struct{ name, near, callers string }{
		{"callers spread evenly", "zone", "aaabbbccc"}, {"all in the small zone", "zone", "aaaaaaaaa"}, {"all in a large zone", "zone", "bbbbbbbbb"},
		{"spread evenly, without near", "off", "aaabbbccc"},
	} {
		loads, local := zonedPicks(c.near, zonesOfInstances, c.callers)
		// A zone can keep the lesser of its share of the calls and its share of the instances.
		could := 0.0
		for _, zone := range "abc" {
			could += min(shareOf(zone, c.callers), shareOf(zone, zonesOfInstances))
		}
		busiest := slices.Max(slices.Collect(maps.Values(loads))) * float64(len(zonesOfInstances))
		kept := ratio(local, could)
		if c.near != "off" {
			kept = atLeast(local/could, 0.9)
		}
		row(c.name, atMost(busiest, 1.15), fmt.Sprintf("%.1f%%", 100*local), fmt.Sprintf("%.1f%%", 100*could), kept)
	}
}

func shareOf(zone rune, zones string) (share float64) {
	for _, z := range zones {
		if z == zone {
			share += 1 / float64(len(zones))
		}
	}
	return share
}

// zonedPicks returns each instance's share of all picks, and the share that stays in its caller's zone.
func zonedPicks(near, instances, callers string) (loads map[string]float64, local float64) {
	s := startRedis()
	defer s.stop()
	register := func(c *rollcall.Client, service string, i int, zone rune) {
		inst := work.Instance(service, i)
		inst.Metadata["zone"] = string(zone)
		must(c.Register(ctx, inst))
	}
	provider := s.rollcall()
	for i, zone := range instances {
		register(provider, "pay", i, zone)
	}
	check(provider.Config(rollcall.RoutesConfig).Set(ctx, "pay.near", near))
	var clients []*rollcall.Client
	for i, zone := range callers {
		c := s.rollcallOn(s.redis(redis.Options{}), rollcall.Options{Labels: map[string]string{"zone": string(zone)}})
		register(c, "orders", i, zone)
		must(c.Pick(ctx, "pay"))
		clients = append(clients, c)
	}
	time.Sleep(time.Second) // for each to learn of the callers that came after it

	picks, loads := sized(100_000, 10_000), map[string]float64{}
	one := 1 / float64(picks*len(clients))
	for i, c := range clients {
		for range picks {
			inst := must(c.Pick(ctx, "pay"))
			if loads[inst.ID] += one; inst.Metadata["zone"] == callers[i:i+1] {
				local += one
			}
		}
	}
	return loads, local
}

// benchRouteChange times a write until it is in effect in every one of many clients, which
// each bind one config and call one service. A config's write and a route's take turns.
func benchRouteChange() {
	s := startRedis()
	defer s.stop()
	operator, count := s.rollcall(), sized(1000, 100)
	for i := range 10 {
		inst := work.Instance("pay", i)
		inst.Metadata["version"] = strconv.Itoa(i % 2)
		must(operator.Register(ctx, inst))
	}
	var callers []*rollcall.Client
	var bindings []*rollcall.Binding[work.Settings]
	for range count {
		c := s.rollcall()
		must(c.Pick(ctx, "pay"))
		callers, bindings = append(callers, c), append(bindings, must(rollcall.Bind[work.Settings](ctx, c.Config("orders"))))
	}

	var inEffect, waited [2][]float64
	for turn := range 1 + sized(15, 5) {
		version := strconv.Itoa(turn % 2)
		for i, w := range []struct {
			config, key, value string
			has                func(client int) bool
		}{
			{"orders", "limit", strconv.Itoa(turn + 1), func(i int) bool { return bindings[i].Get().Limit == turn+1 }},
			{rollcall.RoutesConfig, "pay.split", "version=" + version + " 100%", func(i int) bool {
				return must(callers[i].Pick(ctx, "pay")).Metadata["version"] == version
			}},
		} {
			time.Sleep(time.Second) // for the reports that follow the last write
			config, began := operator.Config(w.config), time.Now()
			revision := must(config.Apply(ctx, rollcall.Change{Set: map[string]string{w.key: w.value}}))
			for client := range count {
				for !w.has(client) {
					time.Sleep(100 * time.Microsecond)
				}
			}
			everywhere := time.Since(began)
			check(config.Wait(ctx, revision))
			if turn > 0 { // the first creates the routes, and no split tells its effect apart
				inEffect[i] = append(inEffect[i], float64(everywhere.Microseconds()))
				waited[i] = append(waited[i], float64(time.Since(began).Microseconds()))
			}
		}
	}
	heading(fmt.Sprint("a write under ", count, " callers"), "to a config", "to a route", "route / config")
	row("until it is in effect everywhere", micros(median(inEffect[0])), micros(median(inEffect[1])), atMost(medianRatio(inEffect[1], inEffect[0]), 2))
	row("until Wait returns", micros(median(waited[0])), micros(median(waited[1])), fmt.Sprintf("%.2f", medianRatio(waited[1], waited[0])))
}
