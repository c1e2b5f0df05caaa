// Package doctor looks at a Redis and says what will not work with rollcall,
// what is risky, and what to do about it. Unlike the library it asks for INFO and
// CONFIG, and does without them where they are refused. It leaves nothing behind.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Level says how bad a finding is.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Unknown Level = "unknown" // the server would not tell
	Risk    Level = "risk"    // rollcall works, until something happens
	Broken  Level = "broken"  // some of rollcall does not work
)

// A Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Found  string `json:"found"`
	Advice string `json:"advice,omitempty"`
}

// Examine checks the server that holds namespace: with Sentinel or Cluster, its
// master. An error means that the server could not be examined. When ctx ends
// first, close rdb to end the call that is under way.
func Examine(ctx context.Context, rdb redis.UniversalClient, namespace string) ([]Finding, error) {
	e := &exam{prefix: "rollcall:{" + namespace + "}:"}
	done := make(chan []Finding, 1)
	go func() { done <- e.run(ctx, rdb) }() // go-redis does not give up a read when ctx ends
	select {
	case findings := <-done:
		if e.failure != nil {
			return nil, e.failure
		}
		return findings, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A topology is how the client finds its master.
type topology string

const (
	single   topology = "one server"
	sentinel topology = "Sentinel"
	cluster  topology = "Cluster"
)

// An exam is one run of the checks.
type exam struct {
	prefix   string // of the namespace's keys and channels
	master   *redis.Client
	topology topology
	failure  error // the first call that got no answer, or whose answer ends the exam
}

func (e *exam) run(ctx context.Context, rdb redis.UniversalClient) []Finding {
	if e.failure = e.connect(ctx, rdb); e.failure != nil {
		return nil
	}
	f := e.facts(ctx)
	if cmp.Or(f["redis_mode"], f["server_mode"]) == "sentinel" {
		return []Finding{{"server", Broken, "This is a sentinel, which holds no data.", "Add ?master_name=NAME to the URL."}}
	}
	return []Finding{
		f.version(), e.commands(ctx), e.channels(ctx), e.writes(ctx), e.rights(ctx),
		f.persistence(), f.eviction(), f.memory(), f.clients(), f.buffers(), f.replication(e.topology),
	}
}

func (e *exam) connect(ctx context.Context, rdb redis.UniversalClient) (err error) {
	switch rdb := rdb.(type) {
	case *redis.Client:
		e.master, e.topology = rdb, single
		if rdb.Options().Addr == "FailoverClient" { // as redis.NewFailoverClient names it
			e.topology = sentinel
		}
	case *redis.ClusterClient:
		e.topology = cluster
		if rdb.Options().ClusterSlots != nil { // redis.NewFailoverClusterClient
			e.topology = sentinel
		}
		if e.master, err = rdb.MasterForKey(ctx, e.prefix); err != nil {
			return err
		}
	default:
		return errors.New("it is not a single server, Sentinel or Cluster")
	}
	// A server that may not be pinged, or cannot save, can still be examined.
	err = e.master.Ping(ctx).Err()
	if err == nil || redis.HasErrorPrefix(err, "MISCONF") || isDenial(err.Error()) && strings.Contains(strings.ToLower(err.Error()), "ping") {
		return nil
	}
	return err
}

// refusal returns the server's words if err is its answer. Any other error ends the exam.
func (e *exam) refusal(err error) string {
	if err == nil || errors.Is(err, redis.Nil) {
		return ""
	}
	_, answered := errors.AsType[redis.Error](err)
	if _, elsewhere := redis.IsMovedError(err); elsewhere || !answered {
		e.failure = cmp.Or(e.failure, err)
	}
	return err.Error()
}
