//go:build linux

package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

// A redisWork is what Redis has done, but for answering INFO.
type redisWork struct{ commands, bytes, cpu float64 }

func workOf(admin *redis.Client) redisWork {
	stats := must(admin.InfoMap(ctx, "stats").Result())["Stats"]
	number := func(name string) float64 { return must(strconv.ParseFloat(stats[name], 64)) }
	return redisWork{number("total_commands_processed"), number("total_net_input_bytes") + number("total_net_output_bytes"), redisCPU(admin)}
}

// workDuring returns what do adds to Redis's work. The readings' own is measured, and taken off.
func workDuring(admin *redis.Client, do func()) redisWork {
	first, before := workOf(admin), workOf(admin)
	do()
	after := workOf(admin)
	return redisWork{after.commands - 2*before.commands + first.commands, after.bytes - 2*before.bytes + first.bytes, after.cpu - before.cpu}
}

// benchTraffic has 100 and then 1,000 callers call each of 100 instances within every window, which
// makes their answers as large as they get. They send no heartbeat meanwhile, so all of Redis's work is for Traffic.
func benchTraffic() {
	few, many := sized(100, 10), sized(1000, 100)
	heading("Redis's work for one Traffic over 100 instances", "commands", "kB", "ms of CPU", "commands while nobody asks")
	var asked []redisWork
	for _, callers := range []int{few, many} {
		work, unasked := trafficCost(callers)
		asked = append(asked, work)
		row(fmt.Sprint(callers, " callers"), fmt.Sprintf("%.0f", work.commands), fmt.Sprintf("%.0f", work.bytes/1e3), fmt.Sprintf("%.1f", work.cpu*1e3), atMost(unasked.commands, 0))
	}
	row("ratio", atMost(asked[1].commands/asked[0].commands, 11), atMost(asked[1].bytes/asked[0].bytes, 11), ratio(asked[1].cpu, asked[0].cpu), "")
}

func trafficCost(callers int) (asked, unasked redisWork) {
	const instances, window = 100, time.Second
	s := startRedis()
	defer s.stop()
	admin, asker := s.redis(redis.Options{}), s.silent()
	for i := range instances {
		must(asker.Register(ctx, instance(service, i)))
	}
	must(asker.Instances(ctx, service)) // which keeps its pub/sub connection open
	clients := make([]*rollcall.Client, callers)
	for i := range clients {
		clients[i] = s.silent()
	}
	callAll := func() {
		for _, c := range clients {
			for range instances {
				_, done, err := c.Begin(ctx, service)
				check(err)
				done(nil)
			}
		}
	}
	callAll()
	for len(must(asker.Processes(ctx))) <= callers {
		time.Sleep(window)
	}
	time.Sleep(window) // for the last of their records
	unasked = workDuring(admin, func() { callAll(); time.Sleep(window) })

	questions := sized(10, 2)
	all := workDuring(admin, func() {
		for range questions {
			called := make(chan struct{})
			time.AfterFunc(window/4, func() { callAll(); close(called) })
			traffic := must(asker.Traffic(ctx, service, window))
			if <-called; len(traffic.Callers) != callers || len(traffic.Instances) != instances {
				panic(fmt.Sprint(len(traffic.Callers), " callers answered, of ", len(traffic.Instances), " instances"))
			}
		}
	})
	return redisWork{all.commands / float64(questions), all.bytes / float64(questions), all.cpu / float64(questions)}, unasked
}
