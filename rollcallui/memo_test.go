package rollcallui

import (
	"context"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

// counting returns a memo whose value is the number of its reads, each of which takes 10 ms and ends with *err.
func counting(limit int, err *error) *memo[int] {
	reads := 0
	return &memo[int]{limit: limit, read: func(context.Context, string, int) (int, error) {
		time.Sleep(10 * time.Millisecond)
		reads++
		return reads, *err
	}}
}

func current(m *memo[int], key string) reading[int] {
	return m.get(context.Background(), key, time.Now(), time.Now().Add(patience))
}

func TestManyStreamsReadHardlyMoreThanOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := counting(1, new(error))
		var streams sync.WaitGroup
		for range 100 {
			time.Sleep(tick / 100)
			streams.Go(func() {
				for range 20 {
					m.get(t.Context(), "", time.Now().Add(-shareFor), time.Now().Add(patience))
					time.Sleep(tick)
				}
			})
		}
		streams.Wait()
		assert.InDelta(t, 23, current(m, "").value, 3)
	})
}

func TestARequestGetsNoReadThatBeganBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := counting(1, new(error))
		go current(m, "")
		time.Sleep(time.Millisecond)
		assert.Equal(t, 2, current(m, "").value)
	})
}

func TestOnlyAnOutageKeepsTheLastValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var err error
		m := counting(1, &err)
		current(m, "")
		err = io.EOF
		r := current(m, "")
		assert.Equal(t, 1, r.value)
		assert.Equal(t, io.EOF, r.err)

		time.Sleep(outageMemory)
		err = ops.ErrNotFound
		assert.Equal(t, reading[int]{err: err}, current(m, ""))
		assert.Empty(t, m.entries)
	})
}

func TestTheLeastRecentlyUsedKeyGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := counting(2, new(error))
		for _, key := range []string{"a", "b", "a", "c"} {
			current(m, key)
		}
		assert.Len(t, m.entries, 2)
		assert.NotContains(t, m.entries, "b")
	})
}
