package copies_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

const mebibyte = 1 << 20

// large returns a text of that size in which no two chunks are alike.
func large(label string, size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "%s %d %s", label, i, strings.Repeat(".", 1000))
	}
	return text.String()[:size]
}

func greetingBecomes(t *testing.T, b *binding, want string) {
	t.Helper()
	until(t, "the greeting has arrived", func() bool { return b.Get().Greeting == want })
}

func isChunk(f redistest.Frame) bool { return !f.Request && len(f.Text) > 32<<10 }

func TestALargeValueGoesOnWhereItStopped(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		writer, n := join(t, s, eventsOnly), join(t, s, steady)
		b := bind(n)
		var chunks, bytes atomic.Int64
		n.Link.Intercept(func(f redistest.Frame) {
			assert.Less(t, len(f.Text), 70<<10)
			if isChunk(f) {
				// More failures in a row than go-redis and one attempt can absorb.
				if count := chunks.Add(1); count >= 10 && count < 20 {
					f.HangUp()
					return
				}
				bytes.Add(int64(len(f.Text)))
			}
			f.Forward()
		})
		want := large("a", mebibyte+7)
		writer.Set("app", "greeting", want)
		greetingBecomes(t, b, want)
		writer.Set("app", "limit", "20")
		refresh(t, n)
		assert.Equal(t, 20, b.Get().Limit)
		assert.Less(t, bytes.Load(), int64(len(want)+64<<10), "nothing came twice")
	})
}

func TestAValueThatChangesOnTheWayIsNeverMixed(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		writer, n := join(t, s, eventsOnly), join(t, s, steady)
		b := bind(n)
		first, second := large("a", mebibyte), large("b", mebibyte)
		_, err := b.Observe(func(now *settings) error {
			whole := now.Greeting == "hello" || now.Greeting == first && now.Limit == 1 || now.Greeting == second && now.Limit == 2
			assert.True(t, whole)
			return nil
		})
		require.NoError(t, err)
		var chunks atomic.Int64
		halfway, rewritten := make(chan struct{}), make(chan struct{})
		n.Link.Intercept(func(f redistest.Frame) {
			if isChunk(f) && chunks.Add(1) == 5 {
				close(halfway)
				<-rewritten
			}
			f.Forward()
		})
		writer.Set("app", "greeting", first, "limit", "1")
		testbed.Receive(t, halfway)
		writer.Set("app", "greeting", second, "limit", "2")
		writer.Read("app") // which replaces the chunks
		close(rewritten)
		greetingBecomes(t, b, second)
	})
}

func TestAStalledValueIsLoggedAndCounted(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	writer, n := join(t, s, eventsOnly), join(t, s, rollcall.Options{TTL: 2 * time.Second, RefreshInterval: 50 * time.Millisecond})
	b := bind(n)
	n.Link.Intercept(func(f redistest.Frame) {
		if !isChunk(f) {
			f.Forward()
		}
	})
	want := large("a", mebibyte)
	writer.Set("app", "greeting", want)
	n.Logs("config=app")
	assert.Equal(t, 1, n.Stats().Behind)
	n.Link.Restore()
	greetingBecomes(t, b, want)
	until(t, "it has caught up", func() bool { return n.Stats().Behind == 0 })
}

func TestASlowLinkDelaysALargeValueButDoesNotStopIt(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	writer, n := join(t, s, eventsOnly), join(t, s, rollcall.Options{TTL: 2 * time.Second})
	b := bind(n)
	n.Link.Intercept(func(f redistest.Frame) {
		time.Sleep(time.Duration(len(f.Text)) * time.Microsecond) // the whole takes twice a call's timeout
		f.Forward()
	})
	want := large("a", mebibyte)
	writer.Set("app", "greeting", want)
	greetingBecomes(t, b, want)
	assert.Positive(t, n.Log.Count("slow to arrive"))
}

func TestALargeValueEvictsNothing(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t, "maxmemory 48mb", "maxmemory-policy allkeys-lru")
	var fleet []*binding
	for range 16 {
		fleet = append(fleet, bind(join(t, s, eventsOnly)))
	}
	want := large("a", 4*mebibyte)
	join(t, s, eventsOnly).Set("app", "greeting", want)
	for _, b := range fleet {
		greetingBecomes(t, b, want)
	}
	assert.Contains(t, s.Info("stats"), "evicted_keys:0\r")
}

func TestALargeValueIsReadFromAFullRedis(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	want := large("a", mebibyte+7)
	join(t, s, eventsOnly).Set("app", "greeting", want)
	s.Do("CONFIG", "SET", "maxmemory", "1")
	assert.True(t, bind(join(t, s, steady)).Get().Greeting == want)
	assert.NotContains(t, s.Keys(), key("pieces:app"))
}

func TestALargeConfigIsWrittenBack(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		nodes := []*node{join(t, s, steady), join(t, s, steady), join(t, s, steady)}
		nodes[0].Set("app", "greeting", large("old", mebibyte))
		rewind := backUp(t, s)
		want := large("new", mebibyte)
		nodes[0].Set("app", "greeting", want)
		for _, n := range nodes {
			bind(n)
		}
		for _, lose := range []func(){rewind, func() { s.Do("FLUSHALL") }} {
			lose()
			refresh(t, nodes...)
			assert.True(t, testbed.Values(nodes[0].Read("app"))["greeting"] == want)
		}
	})
}

func TestRewritingAHugeConfigKeepsItsHistory(t *testing.T) {
	testbed.Slow(t)
	each(t, func(t *testing.T, s *server) {
		a, b, c := large("a", 3*mebibyte), large("b", 3*mebibyte), large("c", 3*mebibyte)
		n := join(t, s, eventsOnly)
		n.Set("app", "changed", a, "same", a, "deleted", "x")
		first := n.Read("app")
		change := rollcall.Change{Set: map[string]string{"changed": b, "same": a, "added": c}, Delete: []string{"deleted", "absent"}, Comment: "why"}
		assert.EqualValues(t, 2, apply(t, n, change))
		assert.EqualValues(t, 2, apply(t, n, change), "a repeat makes no revision")

		last := n.History("app")[0]
		assert.True(t, assert.ObjectsAreEqual(map[string]string{"changed": b, "added": c}, last.Set))
		assert.True(t, assert.ObjectsAreEqual(map[string]string{"changed": a, "deleted": "x"}, last.Old))
		assert.Equal(t, "why", last.Comment)
		assert.Equal(t, []any{"3", fmt.Sprint(9 * mebibyte), "2"}, s.Do("HMGET", key("config:app"), "keys", "bytes", "deleted").Val())
		n.RollBack("app", 1)
		assert.True(t, assert.ObjectsAreEqual(testbed.Values(first), testbed.Values(n.Read("app"))))
	})
}

func TestAHugeWriteThatIsOvertakenLeavesNoTrace(t *testing.T) {
	t.Parallel()
	for name, overtake := range map[string]rollcall.Change{
		"by a revision": {Set: map[string]string{"a": "between"}},
		"by a mark":     {Secrets: []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := redistest.Real(t)
			n, other := join(t, s, eventsOnly), join(t, s, eventsOnly)
			n.Set("app", "a", "first")
			var overtaken atomic.Bool
			n.Link.Intercept(func(f redistest.Frame) {
				if f.IsScript("huge") && !overtaken.Swap(true) {
					_, err := other.Config("app").Apply(t.Context(), overtake)
					assert.NoError(t, err)
				}
				f.Forward()
			})
			n.Set("app", "a", large("huge", 3*mebibyte), "b", large("huge", 3*mebibyte))
			revisions := n.History("app")
			assert.Len(t, revisions, 2+len(overtake.Set))
			assert.Equal(t, revisions[1].Set, revisions[0].Old)
		})
	}
}

func TestAHugeWriteThatIsRefusedLeavesNoTrace(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	n := join(t, s, eventsOnly)
	n.Set("app", "a", "first")
	before := s.Admin.HGetAll(t.Context(), key("history:app")).Val()
	s.Do("ACL", "SETUSER", "default", "resetchannels")
	_, err := n.Config("app").Apply(t.Context(), rollcall.Change{Set: map[string]string{"a": large("a", 3*mebibyte), "b": large("b", 3*mebibyte)}})
	require.ErrorContains(t, err, "NOPERM")
	assert.Equal(t, before, s.Admin.HGetAll(t.Context(), key("history:app")).Val())
}
