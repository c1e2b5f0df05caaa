package store

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/task"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

func TestAnEchoFromTheDemotedMasterSettlesNothing(t *testing.T) {
	t.Parallel()
	ctx, old, promoted := t.Context(), redistest.Real(t), redistest.Real(t)
	address := redistest.NewProxy(t, old.Addr)
	rdb := redis.NewClient(&redis.Options{Addr: address.Addr})
	defer func() { assert.NoError(t, rdb.Close()) }()
	st := New(rdb, "default", Host{Life: ctx, Tasks: new(task.Group), Replied: func() {}, Failed: func(error) {}})
	sub := st.Subscription()
	defer sub.Close()
	require.NoError(t, sub.Change(ctx, nil, nil))
	require.NoError(t, sub.Ping(ctx, 1))
	_, err := sub.Receive(ctx)
	require.NoError(t, err)

	// The pool gets a connection to each server, and hands out the old one first.
	require.NoError(t, rdb.Watch(ctx, func(held *redis.Tx) error {
		require.NoError(t, held.Ping(ctx).Err())
		old.Demote()
		address.Redirect(promoted.Addr, nil)
		return rdb.Ping(ctx).Err()
	}))
	assert.False(t, sub.LeftBehind(ctx))

	require.NoError(t, st.probe(ctx, rdb).Err()) // go-redis drops the old connection, and need not dial
	assert.True(t, sub.LeftBehind(ctx))
}
