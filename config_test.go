package rollcall_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type settings struct {
	Limit    int           `config:"limit" default:"10"`
	Timeout  time.Duration `config:"timeout" default:"2s"`
	Greeting string        `config:"greeting" default:"hello"`
}

var errNegative = errors.New("limit is negative")

func (s *settings) Validate() error {
	if s.Limit == -666 {
		panic("in Validate")
	}
	if s.Limit < 0 {
		return errNegative
	}
	return nil
}

func limitBecomes(t *testing.T, b *rollcall.Binding[settings], limit int) {
	t.Helper()
	until(t, fmt.Sprint("the limit is ", limit), func() bool { return b.Get().Limit == limit })
}

func force(t *testing.T, n *testbed.Node, key, value string) int64 {
	t.Helper()
	revision, err := n.Config("app").Apply(t.Context(), rollcall.Change{Set: map[string]string{key: value}, Force: true})
	require.NoError(t, err)
	return revision
}

func TestABindingFollowsItsConfig(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		writer, reader := join(t, s, eventsOnly), join(t, s, eventsOnly)
		own, b := testbed.Bind[settings](writer, "app"), testbed.Bind[settings](reader, "app")
		first := b.Get()
		assert.Equal(t, settings{10, 2 * time.Second, "hello"}, *first)

		writer.Link.DropMessages()
		assert.EqualValues(t, 1, writer.Set("app", "limit", " 20\r\n", "greeting", ""))
		assert.Equal(t, settings{20, 2 * time.Second, ""}, *own.Get(), "the writer has it on return, and empty is not unset")
		limitBecomes(t, b, 20)
		assert.Equal(t, own.Get(), b.Get())
		assert.EqualValues(t, 1, b.Revision())
		assert.Equal(t, 10, first.Limit, "a snapshot never changes")
		assert.EqualValues(t, 1, reader.Stats().Snapshots, "the event carried the change")

		_, err := writer.Config("app").Apply(t.Context(), rollcall.Change{Delete: []string{"limit"}})
		require.NoError(t, err)
		limitBecomes(t, b, 10)
		assert.Equal(t, b.Get(), testbed.Bind[settings](join(t, s, eventsOnly), "app").Get(), "running and fresh agree")

		require.NoError(t, b.Close())
		writer.Set("app", "limit", "30")
		require.NoError(t, reader.Refresh(t.Context()))
		assert.Equal(t, 10, b.Get().Limit)
		assert.Zero(t, reader.Stats().Bindings)
	})
}

func TestStringsAreKeptByteForByte(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		b := testbed.Bind[settings](n, "app")
		for _, text := range []string{" a\r\n", "\xff\x00\ufeff", "3:abc", "12345678901234567890", strings.Repeat("é", 100_000)} {
			n.Set("app", "greeting", text)
			assert.Equal(t, text, b.Get().Greeting)
			assert.Equal(t, text, n.Read("app").Entries["greeting"].Value)
		}
	})
}

func TestReadersNeverSeeAMixOrAStepBack(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		const last = 200
		writer := join(t, s, steady)
		writer.Set("app", "limit", "0", "greeting", "0")
		b := testbed.Bind[settings](join(t, s, steady), "app")
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				for seen := 0; seen < last && t.Context().Err() == nil; time.Sleep(50 * time.Microsecond) {
					now := b.Get()
					if !assert.Equal(t, fmt.Sprint(now.Limit), now.Greeting) || !assert.GreaterOrEqual(t, now.Limit, seen) {
						return
					}
					seen = now.Limit
				}
			})
		}
		for i := range last {
			writer.Set("app", "limit", fmt.Sprint(i+1), "greeting", fmt.Sprint(i+1))
		}
		limitBecomes(t, b, last)
		wg.Wait()
	})
}

func TestAWriteDuringADisconnectArrives(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		reader := join(t, s, eventsOnly)
		b := testbed.Bind[settings](reader, "app")
		reader.Link.Cut()
		join(t, s, eventsOnly).Set("app", "limit", "20")
		reader.Link.Restore()
		limitBecomes(t, b, 20)
	})
}

func TestTheReadAfterANotificationIsTriedAgain(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		reader := join(t, s, eventsOnly)
		b := testbed.Bind[settings](reader, "app")
		var reads atomic.Int32
		reader.Link.Intercept(func(f redistest.Frame) {
			if f.Is("hkeys") && reads.Add(1) <= 10 { // more than go-redis retries by itself
				f.HangUp()
			}
			f.Forward()
		})
		join(t, s, eventsOnly).Set("app", "limit", "20", "greeting", strings.Repeat("too large for an event", 10_000))
		limitBecomes(t, b, 20)
		assert.Greater(t, reads.Load(), int32(10))
	})
}

func TestABadRevisionLeavesTheLastGoodOne(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		b := testbed.Bind[settings](n, "app")
		n.Set("app", "limit", "20")
		good := b.Get()

		force(t, n, "timeout", "30")
		assert.EqualError(t, b.Err(), `rollcall: config "app": key "timeout": "30" has no unit; write 30s or 30ms`)
		n.Set("app", "limit", "30")
		assert.ErrorIs(t, b.Err(), rollcall.ErrRejected, "the timeout is still bad")
		n.Set("app", "limit", "-1", "timeout", "30s")
		assert.ErrorIs(t, b.Err(), errNegative)
		assert.ErrorIs(t, errOf(rollcall.Bind[settings](t.Context(), n.Config("app"))), errNegative)
		n.Set("app", "limit", "-666")
		assert.ErrorContains(t, b.Err(), "panic: in Validate")
		assert.Same(t, good, b.Get())
		assert.EqualValues(t, 1, b.Revision())
		assert.EqualValues(t, 4, n.Stats().RejectedRevisions)

		n.Set("app", "limit", "40")
		require.NoError(t, b.Err())
		assert.Equal(t, settings{40, 30 * time.Second, "hello"}, *b.Get())
	})
}

func TestObserve(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, steady)
		b := testbed.Bind[settings](n, "app")
		assert.ErrorIs(t, errOf(b.Observe(func(*settings) error { return errNegative })), errNegative)

		seen, release := make(chan int, 100), make(chan struct{})
		stop, err := b.Observe(func(now *settings) error {
			switch seen <- now.Limit; now.Limit {
			case 1:
				<-release
			case 5:
				panic("in an observer")
			case 6: // it may read and write the config
				return errors.Join(errOf(n.Config("app").Read(t.Context())), n.Config("app").Set(t.Context(), "limit", "7"))
			}
			return nil
		})
		require.NoError(t, err)
		require.Equal(t, []int{10}, drain(seen), "called before Observe returns")

		n.Set("app", "limit", "1")
		assert.Equal(t, 1, testbed.Receive(t, seen))
		n.Set("app", "limit", "2")
		revision := n.Set("app", "limit", "3")
		assert.Equal(t, 3, b.Get().Limit, "a blocked observer holds up nothing else")
		close(release)
		require.NoError(t, n.Config("app").Wait(t.Context(), revision))
		assert.Equal(t, []int{3}, drain(seen), "the latest wins")

		require.NoError(t, n.Refresh(t.Context()))
		n.Set("app", "limit", "03")
		require.NoError(t, n.Config("app").Wait(t.Context(), force(t, n, "unbound", "x")))
		assert.Empty(t, seen, "neither a catch-up, an equal value nor another key is a change")

		assert.ErrorContains(t, n.Config("app").Wait(t.Context(), n.Set("app", "limit", "5")), "in an observer")
		assert.ErrorIs(t, b.Err(), rollcall.ErrRejected)
		assert.Equal(t, 5, b.Get().Limit)
		n.Set("app", "limit", "6")
		for _, want := range []int{5, 6, 7} {
			assert.Equal(t, want, testbed.Receive(t, seen))
		}

		stop()
		require.NoError(t, n.Config("app").Wait(t.Context(), n.Set("app", "limit", "8")))
		assert.Empty(t, seen)
	})
}

// A table counts how often it is parsed.
type table struct{ parse *byte }

func (t *table) UnmarshalJSON([]byte) error {
	t.parse = new(byte)
	return nil
}

func TestALargeTableIsNeitherFetchedNorParsedAgain(t *testing.T) {
	type tables struct {
		Items table `config:"items.json"`
		Limit int   `config:"limit" default:"0"`
	}
	each(t, func(t *testing.T, s *server) {
		writer, reader := join(t, s, eventsOnly), join(t, s, eventsOnly)
		writer.Set("app", "items.json", `"`+strings.Repeat("x", 4<<20-2)+`"`)
		b := testbed.Bind[tables](reader, "app")
		parse := b.Get().Items.parse
		var received atomic.Int64
		var lose atomic.Bool
		reader.Link.Intercept(func(f redistest.Frame) {
			if received.Add(int64(len(f.Text))); !f.IsMessage() || !lose.Load() {
				f.Forward()
			}
		})

		writer.Set("app", "limit", "1")
		until(t, "the event arrives", func() bool { return b.Get().Limit == 1 })
		lose.Store(true)
		writer.Set("app", "limit", "2")
		require.NoError(t, reader.Refresh(t.Context()))
		assert.Equal(t, 2, b.Get().Limit)
		assert.Same(t, parse, b.Get().Items.parse)
		assert.Less(t, received.Load(), int64(20_000))
	})
}

func TestGroupsTablesAndOtherTypes(t *testing.T) {
	t.Parallel()
	type item struct{ ID int64 }
	type shop struct {
		DB struct {
			URL  string `config:"url"`
			Pool *int   `config:"pool" default:""`
		} `config:"db"`
		Peers    []netip.AddrPort `config:"peers" default:"[::1]:80, 10.0.0.1:80"`
		Items    []item           `config:"items.json"`
		Untagged int
	}
	clean := "[\n{\"ID\": 9007199254740993, \"unknown\": 1}\n]\n"
	for _, items := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")} {
		b, err := rollcall.Static[shop](map[string]string{"db.url": "x", "items.json": items})
		require.NoError(t, err)
		want := shop{Items: []item{{9007199254740993}}, Peers: []netip.AddrPort{netip.MustParseAddrPort("[::1]:80"), netip.MustParseAddrPort("10.0.0.1:80")}}
		want.DB.URL = "x"
		assert.Equal(t, want, *b.Get())
	}

	_, err := rollcall.Static[shop](nil)
	assert.ErrorContains(t, err, `key "db.url" has no value and no default; set it; key "items.json" has no value`)
	_, err = rollcall.Static[shop](map[string]string{"url": "x"})
	require.ErrorIs(t, err, rollcall.ErrUnknownKey)
	assert.ErrorContains(t, err, `did you mean "db.url"?`)
}

func TestBindRefusesABadStruct(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	n := join(t, s, steady)
	_, err := rollcall.Bind[struct {
		A int `config:"a" default:"x"`
		B int `config:"a"`
	}](t.Context(), n.Config("app"))
	require.ErrorIs(t, err, rollcall.ErrInvalid)
	assert.ErrorContains(t, err, "bad default")
	assert.ErrorContains(t, err, "also used by field A")
	assert.ErrorIs(t, errOf(rollcall.Bind[*settings](t.Context(), n.Config("app"))), rollcall.ErrInvalid)
	assert.ErrorIs(t, errOf(rollcall.Bind[settings](t.Context(), n.Config(""))), rollcall.ErrInvalid)
	assert.Empty(t, s.Keys())
}
