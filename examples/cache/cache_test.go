package main

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestALoadThatAnInvalidationOvertakesIsNotKept(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		writer, reader := testbed.Join(t, s, testbed.Steady), testbed.Join(t, s, testbed.Steady)
		for name, invalidate := range map[string]func() error{
			"all": func() error { return writer.InvalidateAll(t.Context(), "all") },
			"key": func() error { return writer.Invalidate(t.Context(), "key", "42") },
		} {
			var row atomic.Int64
			arrived := make(chan struct{})
			cache, err := NewCache(t.Context(), reader.Client, name, func(context.Context, int64) (int64, error) {
				value := row.Load()
				if row.CompareAndSwap(0, 1) { // the row changes after the first load has read it
					assert.NoError(t, invalidate())
					<-arrived
				}
				return value, nil
			})
			require.NoError(t, err)
			_, err = reader.OnInvalidate(t.Context(), name, func(rollcall.Invalidation) { close(arrived) }) // runs after the cache's handler
			require.NoError(t, err)

			_, err = cache.Get(t.Context(), 42) // it began before the change, so either value is right
			require.NoError(t, err)
			value, err := cache.Get(t.Context(), 42)
			require.NoError(t, err)
			assert.EqualValues(t, 1, value, name)
		}
	})
}
