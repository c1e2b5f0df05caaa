package store

import (
	"context"
	"embed"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/wire"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	putScript          = script("_service", "put")
	batchScript        = script("_service", "_status", "_process", "batch")
	drainScript        = script("_changes", "_service", "drain")
	sweepScript        = script("_service", "_process", "sweep")
	adoptScript        = script("_service", "adopt")
	echoScript         = script("echo")
	cacheScript        = script("cache")
	expireCachesScript = script("expire_caches")
)

// script joins the limits, the common code and the named files.
func script(files ...string) *redis.Script {
	var source strings.Builder
	fmt.Fprintf(&source, "local CONFIG_KEYS, CONFIG_BYTES, HISTORY_REVISIONS, HISTORY_BYTES, DELETED_KEPT, CHANGES_KEPT = %d, %d, %d, %d, %d, %d\n",
		limits.ConfigKeys, limits.ConfigBytes, limits.HistoryRevisions, limits.HistoryBytes, model.TombstonesKept, ChangesKept)
	for _, file := range append([]string{"_feed"}, files...) {
		text, err := sources.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err) // a name above is misspelled
		}
		source.Write(text)
	}
	return redis.NewScript(source.String())
}

func (s *Store) run(ctx context.Context, script *redis.Script, keys []string, args ...any) (reply, error) {
	return call(ctx, s, func(ctx context.Context) (reply, error) {
		return script.Run(ctx, s.rdb, keys, args...).Slice()
	})
}

// A reply is a list from Redis. What it lacks reads as zero.
type reply []any

func element[T any](r reply, i int) (value T) {
	if i < len(r) {
		value, _ = r[i].(T)
	}
	return value
}

func (r reply) text(i int) string  { return element[string](r, i) }
func (r reply) number(i int) int64 { return element[int64](r, i) }
func (r reply) list(i int) reply   { return element[[]any](r, i) }

// err reads the word, such as "ok", that a script puts first.
func (r reply) err() error {
	switch r.text(0) {
	case "ok":
		return nil
	case "conflict":
		return ErrConflict
	case "missing":
		return ErrMissing
	case "bound":
		return ErrBound
	case "limit":
		return model.CheckSize(int(r.number(1)), int(r.number(2)))
	case "remaining drained":
		return ErrRemainingDrained
	case "undeclared":
		return ErrUndeclared
	case "canary running":
		return ErrCanaryRunning
	case "canary ended":
		return ErrCanaryEnded
	}
	return explain(serverError(r.text(1)))
}

// receiptOf is receipt for the results of run.
func receiptOf(r reply, err error) (Receipt, error) {
	if err != nil {
		return Receipt{}, err
	}
	return r.receipt()
}

// receipt reads that word, a version and an event, which may be empty.
func (r reply) receipt() (Receipt, error) {
	if err := r.err(); err != nil {
		return Receipt{}, err
	}
	version, err := wire.ParseVersion(r.text(1))
	return Receipt{Version: version, Event: r.text(2)}, err
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}

func arguments[T ~string](texts []T) []any {
	args := make([]any, len(texts))
	for i, text := range texts {
		args[i] = string(text)
	}
	return args
}
