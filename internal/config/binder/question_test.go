package binder

import (
	"context"
	"log/slog"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/wire"
)

func TestOnlySoManyChecksWaitForALayer(t *testing.T) {
	life, end := context.WithCancel(t.Context())
	// Each answer has to fetch its change, and waits for a Redis that never connects.
	rdb := redis.NewClient(&redis.Options{Dialer: func(context.Context, string, string) (net.Conn, error) {
		<-life.Done()
		return nil, life.Err()
	}})
	defer func() { assert.NoError(t, rdb.Close()) }()
	connection := link.New(time.Hour, time.Hour, slog.New(slog.DiscardHandler))
	set := &Set{Link: connection, Store: store.New(rdb, "default", store.Host{Life: life, Tasks: &connection.Tasks, Failed: func(error) {}})}
	l := &layer{binding: &Binding{set: set, life: life}}

	for id := range maxAnswering + 1 {
		l.hear(wire.Pack(strconv.Itoa(id), "0", "1", ""))
	}
	assert.True(t, l.questions.has(strconv.Itoa(maxAnswering-1)))
	assert.False(t, l.questions.has(strconv.Itoa(maxAnswering)), "so it is heard when the asker repeats it")

	end()
	assert.Eventually(t, func() bool { return l.answering.Load() == 0 }, time.Minute, time.Millisecond)
}
