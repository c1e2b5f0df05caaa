package doctor

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

//go:embed probe.lua
var probeScript string

// The commands that the library needs, but for those of pub/sub. A test compares them with internal/store.
var (
	harmless = []string{
		"DEL KEY", "PEXPIRE KEY 1", "TIME",
		"HDEL KEY f", "HEXISTS KEY f", "HGET KEY f", "HGETALL KEY", "HKEYS KEY", "HLEN KEY", "HMGET KEY f", "HRANDFIELD KEY 1",
		"HSTRLEN KEY f", "HVALS KEY",
		"SCARD KEY", "SISMEMBER KEY m", "SMEMBERS KEY", "SREM KEY m",
		"ZCARD KEY", "ZCOUNT KEY 0 0", "ZMSCORE KEY m", "ZRANGE KEY 0 0", "ZRANGEBYSCORE KEY 0 0",
		"ZREM KEY m", "ZREMRANGEBYRANK KEY 0 0", "ZSCORE KEY m",
	}
	// These make the key, so they are tried only where DEL works.
	creating = []string{"HINCRBY KEY f 1", "HSET KEY f v", "HSETNX KEY f v", "SADD KEY m", "ZADD KEY 0 m"}
)

// The words differ by version, and inside a script. An unknown command has been renamed or removed.
var (
	isDenial    = regexp.MustCompile(`(?i)NOPERM|ACL failure|user executing the script can't|unknown (\w+ )?command`).MatchString
	isKeyDenial = regexp.MustCompile(`(?i)(permissions to|can't) access .*key`).MatchString
)

// aclAdvice has the rules of docs/operations.md.
func (e *exam) aclAdvice() string {
	rules := "~rollcall:* &rollcall:* +@hash +@sortedset +@set +del +pexpire +time +eval +evalsha +publish +subscribe +unsubscribe +ping +select"
	if e.topology == cluster {
		rules += " +cluster|slots +command +asking +readonly"
	}
	return "Take rollcall's commands out of any rename-command, and grant them: ACL SETUSER NAME " + rules
}

// unusedName is a key or channel of the namespace that nothing else has.
func (e *exam) unusedName() string { return e.prefix + "doctor:" + rand.Text() }

func (e *exam) commands(ctx context.Context) Finding {
	key := e.unusedName()
	direct := [][]any{{"PING"}, {"EVAL", "return 1", 1, key}, {"EVALSHA", strings.Repeat("0", 40), 1, key}}
	if e.topology == cluster { // CLUSTER SLOTS has found the master
		direct = append(direct, []any{"COMMAND"}, []any{"READONLY"}, []any{"ASKING"})
	}
	var denied []string
	for _, command := range direct {
		switch refusal := e.refusal(e.master.Do(ctx, command...).Err()); {
		case isKeyDenial(refusal):
			return Finding{"commands", Broken, "This user may not use the keys " + e.prefix + "*, so nothing works.", e.aclAdvice()}
		case isDenial(refusal):
			denied = append(denied, fmt.Sprint(command[0]))
		}
	}

	refusals := e.try(ctx, key, harmless)
	complete := refusals["DEL"] == ""
	if complete {
		maps.Copy(refusals, e.try(ctx, key, creating))
	}
	for name, refusal := range refusals {
		if isDenial(refusal) && !slices.Contains(denied, "EVAL") {
			denied = append(denied, name)
		}
	}
	slices.Sort(denied)
	found := "Denied, or not on this server: " + strings.Join(denied, ", ") + "."
	switch {
	case len(denied) > 0 && complete:
		return Finding{"commands", Broken, found, e.aclAdvice()}
	case len(denied) > 0:
		return Finding{"commands", Broken, found + " Without that, some others could not be tried.", e.aclAdvice()}
	case !complete:
		return Finding{"commands", Unknown, "Some could not be tried: " + refusals["DEL"], ""}
	}
	return Finding{"commands", OK, "Every command that rollcall needs is allowed.", ""}
}

// try runs commands in one script, so that no interruption can leave the key
// behind. It returns each one's refusal by its name; that of the script counts for all.
func (e *exam) try(ctx context.Context, key string, commands []string) map[string]string {
	replies, err := e.master.Eval(ctx, probeScript, []string{key}, commands).StringSlice()
	refusals := map[string]string{}
	for i, command := range commands {
		name, _, _ := strings.Cut(command, " ")
		if refusals[name] = e.refusal(err); i < len(replies) {
			refusals[name] = replies[i]
		}
	}
	return refusals
}

// deliveryTimeout is how long a message may take to come back.
const deliveryTimeout = 2 * time.Second

func (e *exam) channels(ctx context.Context) Finding {
	channel := e.unusedName()
	pubsub := e.master.Subscribe(ctx)
	defer func() { _ = pubsub.Close() }() // the connection is given up either way
	// Redis's answer to a command on this connection, a refusal too, comes out of Receive.
	answer := func(err error) error {
		if err == nil {
			_, err = pubsub.ReceiveTimeout(ctx, deliveryTimeout)
		}
		return err
	}
	for _, step := range []struct {
		command string
		run     func() error
	}{
		{"SUBSCRIBE", func() error { return answer(pubsub.Subscribe(ctx, channel)) }},
		{"PUBLISH", func() error { return answer(e.master.Publish(ctx, channel, "doctor").Err()) }},
		{"UNSUBSCRIBE", func() error { return answer(pubsub.Unsubscribe(ctx, channel)) }},
	} {
		switch err := step.run(); {
		case err == nil:
		case isDenial(err.Error()):
			return Finding{"channels", Broken, fmt.Sprintf("%s is denied on the channels %s*, which all reads and writes need.", step.command, e.prefix), e.aclAdvice()}
		case strings.HasPrefix(err.Error(), "OOM "): // as Redis 8.8 does
			return Finding{"channels", Unknown, "The server is full, and takes no new subscriptions.", ""}
		default:
			return Finding{"channels", Broken, fmt.Sprintf("%s did not work: %v", step.command, err), "Connect without any proxy that does not pass pub/sub on."}
		}
	}
	return Finding{"channels", OK, "A message on the namespace's channels arrives.", ""}
}

// writes sends a command that Redis counts as growing its data, though XX adds nothing.
func (e *exam) writes(ctx context.Context) Finding {
	refusal := e.refusal(e.master.Do(ctx, "ZADD", e.unusedName(), "XX", 0, "m").Err())
	code, _, _ := strings.Cut(refusal, " ")
	switch {
	case refusal == "":
		return Finding{"writes", OK, "The server takes writes.", ""}
	case isDenial(refusal):
		return Finding{"writes", Unknown, "This user may not try a write.", ""}
	case code == "OOM":
		return Finding{"writes", Broken, "The server is full: new instances cannot register, and configs cannot grow.", "Raise maxmemory, or free some memory."}
	case code == "READONLY":
		return Finding{"writes", Broken, "The server is a replica, and takes no writes.", "Connect to the master, or through Sentinel."}
	case code == "MISCONF":
		return Finding{"writes", Broken, "The server cannot save to its disk, and takes no writes until it can.", "See its log; most often the disk is full."}
	case code == "NOREPLICAS":
		return Finding{"writes", Broken, "The server has too few replicas, and takes no writes.", "Bring a replica back, or lower min-replicas-to-write."}
	}
	return Finding{"writes", Broken, "The server refuses writes: " + refusal, ""}
}
