package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

// facts are the fields of INFO and the settings of CONFIG GET, as far as the server told them.
type facts map[string]string

// settings are asked for by name, since CONFIG GET * would also fetch passwords.
var settings = []string{"appendonly", "save", "maxmemory", "maxmemory-policy", "maxclients", "client-output-buffer-limit"}

func (e *exam) facts(ctx context.Context) facts {
	f := facts{}
	info, err := e.master.Info(ctx).Result()
	e.refusal(err)
	for line := range strings.Lines(info) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			f[name] = value
		}
	}
	for _, name := range settings { // Redis 6.2 takes one at a time
		values, err := e.master.ConfigGet(ctx, name).Result()
		e.refusal(err)
		maps.Copy(f, values)
	}
	return f
}

func (f facts) number(name string) (n int64, told bool) {
	n, err := strconv.ParseInt(f[name], 10, 64)
	return n, err == nil
}

func untold(check, advice string) Finding {
	return Finding{check, Unknown, "The server does not tell.", advice}
}

const mib = 1 << 20

func size(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/mib) }

func (f facts) version() Finding {
	var major, minor int
	if _, err := fmt.Sscanf(f["redis_version"], "%d.%d", &major, &minor); err != nil {
		return untold("server", "Make sure that it is Redis 6.2 or later, or Valkey.")
	}
	name := "Redis " + f["redis_version"]
	if valkey, is := f["valkey_version"]; is {
		name = "Valkey " + valkey
	}
	if slices.Compare([]int{major, minor}, []int{6, 2}) < 0 {
		return Finding{"server", Broken, name + " is too old.", "Upgrade to Redis 6.2 or later, or to Valkey."}
	}
	return Finding{"server", OK, name + ".", ""}
}

func (f facts) persistence() Finding {
	const (
		check  = "persistence"
		loss   = " Configs then come back only from processes that still run, or from their state directories."
		advice = "Set appendonly yes, and keep a rollcall config export as a backup."
	)
	appendOnly := cmp.Or(f["appendonly"], f["aof_enabled"])
	rules, toldRules := f["save"]
	switch {
	case f["aof_last_write_status"] == "err" || f["rdb_last_bgsave_status"] == "err":
		return Finding{check, Risk, "The last save to disk failed.", "See the server's log; most often the disk is full."}
	case appendOnly == "":
		return untold(check, "Make sure that appendonly is on, or configs may be lost in a crash.")
	case appendOnly == "yes" || appendOnly == "1":
		return Finding{check, OK, "The append-only file is on.", ""}
	case toldRules && rules == "":
		return Finding{check, Risk, "Nothing is saved, so a restart loses everything." + loss, advice}
	}
	return Finding{check, Risk, "The append-only file is off, so a crash loses all that came after the last snapshot." + loss, advice}
}

func (f facts) eviction() Finding {
	const check, advice = "eviction", "Use maxmemory-policy noeviction, or a volatile-* policy."
	policy := cmp.Or(f["maxmemory-policy"], f["maxmemory_policy"])
	switch {
	case policy == "":
		return untold(check, advice)
	case !strings.HasPrefix(policy, "allkeys-"):
		return Finding{check, OK, "The policy " + policy + " never evicts instances or configs.", ""}
	case f["maxmemory"] == "0":
		return Finding{check, OK, "The policy " + policy + " evicts nothing while there is no maxmemory.", ""}
	}
	found := "The policy " + policy + " can evict any key. Running processes put back what they hold, but not history, or a config that nothing binds."
	if evicted, _ := f.number("evicted_keys"); evicted > 0 {
		found += fmt.Sprintf(" The server has evicted %d keys.", evicted)
	}
	return Finding{check, Risk, found, advice}
}

// headroom is what the write of a large value can take, until its followers have it.
const headroom = 64 * mib

func (f facts) memory() Finding {
	const check, advice = "memory", "Keep 64 MiB, and a tenth of maxmemory, free."
	used, toldUsed := f.number("used_memory")
	limit, toldLimit := f.number("maxmemory")
	switch {
	case toldLimit && limit == 0:
		return Finding{check, OK, "There is no maxmemory.", ""}
	case !toldLimit || !toldUsed:
		return untold(check, advice)
	}
	found := fmt.Sprintf("%s of %s are in use.", size(used), size(limit))
	if limit-used < max(headroom, limit/10) {
		return Finding{check, Risk, found + " At the limit, keys are evicted or writes fail.", advice}
	}
	return Finding{check, OK, found, ""}
}

const connectionsPerProcess = 4 // an idle one has 2, or 3 on a Cluster

func (f facts) clients() Finding {
	check, advice := "clients", fmt.Sprintf("Allow %d connections for each process in maxclients, and more for a deploy.", connectionsPerProcess)
	connected, toldConnected := f.number("connected_clients")
	limit, toldLimit := f.number("maxclients")
	if !toldConnected || !toldLimit {
		return untold(check, advice)
	}
	found := fmt.Sprintf("%d of %d connections are in use, which leaves room for about %d more processes.",
		connected, limit, max(limit-connected, 0)/connectionsPerProcess)
	if rejected, _ := f.number("rejected_connections"); rejected > 0 {
		return Finding{check, Risk, fmt.Sprintf("%s The server has turned %d away since it started.", found, rejected), advice}
	}
	if connected > limit*8/10 {
		return Finding{check, Risk, found, advice}
	}
	return Finding{check, OK, found, ""}
}

func (f facts) buffers() Finding {
	const check, advice = "buffers", `Use Redis's default: client-output-buffer-limit "normal 0 0 0 pubsub 32mb 8mb 60".`
	words := strings.Fields(f["client-output-buffer-limit"])
	if len(words) == 0 || len(words)%4 != 0 {
		return untold(check, advice)
	}
	needs := map[string]int64{"normal": limits.ConfigBytes, "pubsub": 2 * limits.InvalidationBytes}
	for rule := range slices.Chunk(words, 4) { // class, hard limit, soft limit, seconds
		if hard, _ := strconv.ParseInt(rule[1], 10, 64); hard > 0 && hard < needs[rule[0]] {
			return Finding{check, Risk, fmt.Sprintf("A %s client is cut off at %s of output, which a large config or invalidation can pass.", rule[0], size(hard)), advice}
		}
	}
	return Finding{check, OK, "The limits on clients' output leave room for large values.", ""}
}

func (f facts) replication(by topology) Finding {
	const check = "failover"
	replicas, told := f.number("connected_slaves")
	switch {
	case by == single && f["cluster_enabled"] == "1":
		return Finding{check, Risk, "This is a node of a Cluster, used as one server. That ends when the namespace moves.", "Add --cluster, and give services a cluster client."}
	case by == single:
		return Finding{check, OK, "One server. While it is down, running processes go on with what they know.", ""}
	case !told:
		return untold(check, "Make sure that the master has a replica.")
	case replicas == 0:
		return Finding{check, Risk, fmt.Sprintf("The master has no replica, so %s cannot replace it.", by), "Add a replica, or bring it back."}
	}
	return Finding{check, OK, fmt.Sprintf("%s can replace the master. Replicas: %d.", by, replicas), ""}
}
