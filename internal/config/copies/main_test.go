package copies_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type (
	server  = redistest.Server
	node    = testbed.Node
	binding = rollcall.Binding[settings]
)

var (
	each, until, join  = redistest.Each, redistest.Until, testbed.Join
	steady, eventsOnly = testbed.Steady, testbed.EventsOnly
)

// key names a key of the default namespace.
func key(name string) string { return "rollcall:{default}:" + name }

type settings struct {
	Limit    int           `config:"limit" default:"10"`
	Timeout  time.Duration `config:"timeout" default:"2s"`
	Greeting string        `config:"greeting" default:"hello"`
}

func (s *settings) Validate() error {
	if s.Limit < 0 {
		return errors.New("limit is negative")
	}
	return nil
}

func bind(n *node) *binding { return testbed.Bind[settings](n, "app") }

func limitBecomes(t *testing.T, b *binding, limit int) {
	t.Helper()
	until(t, fmt.Sprint("the limit is ", limit), func() bool { return b.Get().Limit == limit })
}

// neverDefault fails the test if b ever shows the default limit.
func neverDefault(t *testing.T, b *binding) *binding { return never(t, b, 10) }

// never fails the test if b ever shows the limit.
func never(t *testing.T, b *binding, limit int) *binding {
	_, err := b.Observe(func(now *settings) error {
		assert.NotEqual(t, limit, now.Limit)
		return nil
	})
	require.NoError(t, err)
	return b
}

func apply(t *testing.T, n *node, change rollcall.Change) int64 {
	t.Helper()
	revision, err := n.Config("app").Apply(t.Context(), change)
	require.NoError(t, err)
	return revision
}

func unset(t *testing.T, n *node, keys ...string) {
	t.Helper()
	apply(t, n, rollcall.Change{Delete: keys})
}

func refresh(t *testing.T, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		until(t, "it has refreshed", func() bool { return n.Refresh(t.Context()) == nil })
	}
}

// backUp returns a function that puts the config's keys back as they are now, at once.
func backUp(t *testing.T, s *server) (rewind func()) {
	keys := []string{key("config:app"), key("history:app"), key("writes:app")}
	suffix := fmt.Sprint(time.Now().UnixNano())
	for _, k := range keys {
		s.Do("COPY", k, k+suffix)
	}
	return func() {
		pipe := s.Admin.TxPipeline()
		for _, k := range keys {
			pipe.Del(t.Context(), k)
			pipe.Do(t.Context(), "COPY", k+suffix, k)
		}
		_, err := pipe.Exec(t.Context())
		require.NoError(t, err)
	}
}
