package rollcallkratos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-kratos/kratos/v2/config"
	"github.com/go-kratos/kratos/v2/config/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type settings struct {
	DB struct {
		Password string
		Conns    int
	}
	Debug   bool
	Ratio   float64
	Tenant  int64
	Tenants []int64
	Regions []string
	Limits  map[string]int
	Note    string
}

func newNode(t *testing.T) *testbed.Node {
	t.Parallel()
	return testbed.Join(t, redistest.Mini(t), testbed.Steady)
}

// load starts Kratos's config on the config "pay", over any other sources.
func load[T any](t *testing.T, n *testbed.Node, beneath ...config.Source) config.Config {
	c := config.New(config.WithSource(append(beneath, NewSource[T](n.Config("pay")))...))
	require.NoError(t, c.Load())
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func scan(t *testing.T, c config.Config) (got settings) {
	require.NoError(t, c.Scan(&got))
	return got
}

func hasConns(t *testing.T, c config.Config, want int) {
	t.Helper()
	redistest.Until(t, fmt.Sprint("db.conns is ", want), func() bool { return scan(t, c).DB.Conns == want })
}

func TestTheStructSettlesEachKeysType(t *testing.T) {
	n := newNode(t)
	n.Set("pay", "db.password", "123456", "db.conns", " 10\n", "debug", "True", "ratio", "1", "tenant", "9007199254740993",
		"tenants", "[\n\t9007199254740993\n]", "regions", `["eu", "${db.password}"]`, "limits", `{"eu": 1, "us": 2}`, "limits.us", "3",
		"note", `{"a": null}`, "other.version", "1.10")
	c := load[settings](t, n)

	want := settings{
		Debug: true, Ratio: 1, Tenant: 9007199254740993, Tenants: []int64{9007199254740993},
		Regions: []string{"eu", "123456"}, Limits: map[string]int{"eu": 1, "us": 3}, Note: `{"a": null}`,
	}
	want.DB.Password, want.DB.Conns = "123456", 10
	assert.Equal(t, want, scan(t, c))
	assert.Equal(t, "1.10", c.Value("other.version").Load())
}

func TestAProtobufMessageSettlesThemToo(t *testing.T) {
	n := newNode(t)
	n.Set("pay", "name", "true", "json_name", "007", "number", "${port:8000}", "oneof_index", "2", "options.packed", "true", "type", "TYPE_BOOL")
	got := new(descriptorpb.FieldDescriptorProto)
	require.NoError(t, load[descriptorpb.FieldDescriptorProto](t, n).Scan(got))
	assert.Equal(t, "true 007 8000 2 true TYPE_BOOL",
		fmt.Sprintf("%v %v %v %v %v %v", got.GetName(), got.GetJsonName(), got.GetNumber(), got.GetOneofIndex(), got.GetOptions().GetPacked(), got.GetType()))
}

func TestObserversHearOfEveryKindOfChange(t *testing.T) {
	n := newNode(t)
	changes := [][3]string{
		{"ratio", "1", "0.5"}, {"tenant", "1", "9007199254740993"}, {"note", "text", "5"}, {"db.password", "x", ""},
		{"debug", "true", "false"}, {"db.conns", "1", "0"}, {"regions", `["eu"]`, "[]"}, {"other", "5", "5s"},
	}
	for _, change := range changes {
		n.Set("pay", change[0], change[1])
	}
	c, heard := load[settings](t, n), make(chan string, len(changes))
	for _, change := range changes {
		require.NoError(t, c.Watch(change[0], func(key string, v config.Value) { heard <- fmt.Sprint(key, "=", v.Load()) }))
		n.Set("pay", change[0], change[2])
		assert.Equal(t, change[0]+"="+change[2], testbed.Receive(t, heard))
	}
}

func TestKeysLieOverThoseOfAFile(t *testing.T) {
	n := newNode(t)
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte("db:\n  conns: 1\n  password: local\n"), 0o600))
	c, heard := load[settings](t, n, file.NewSource(path)), make(chan config.Value, 1)
	require.NoError(t, c.Watch("db.conns", func(_ string, v config.Value) { heard <- v }))
	n.Set("pay", "db.conns", "2")
	assert.Equal(t, 2, testbed.Receive(t, heard).Load())
	assert.Equal(t, "local", scan(t, c).DB.Password)
}

func TestAValueThatDoesNotFitIsNamed(t *testing.T) {
	for _, bad := range []struct{ key, value, says string }{
		{"db.conns", "1.5", "cannot unmarshal number 1.5"},
		{"db.conns", "null", "of type int"},
		{"db.conns", "", "of type int"},
		{"regions", "eu,us", "of type []string"},
		{"limits", `{"eu":null}`, "null"},
		{"limits", `{"eu":9007199254740993,"eu":1}`, "repeated field"},
	} {
		t.Run(bad.key+"="+bad.value, func(t *testing.T) {
			n := newNode(t)
			n.Set("pay", bad.key, bad.value)
			_, err := NewSource[settings](n.Config("pay")).Load()
			assert.ErrorIs(t, err, rollcall.ErrRejected)
			assert.ErrorContains(t, err, fmt.Sprintf("key %q", bad.key))
			assert.ErrorContains(t, err, bad.says)
		})
	}
}

func TestARevisionThatDoesNotFitIsLeftWholeAndShowsNoSecret(t *testing.T) {
	n := newNode(t)
	n.Set("pay", "db.conns", "1")
	c := load[settings](t, n)
	_, err := n.Config("pay").Apply(t.Context(), rollcall.Change{Set: map[string]string{"db.conns": "2", "tenant": "4711.0815"}, Secrets: []string{"tenant"}})
	require.NoError(t, err)
	redistest.Until(t, "it is logged", func() bool { return strings.Contains(kratosLog.String(), `secret key "tenant" does not fit`) })
	assert.NotContains(t, kratosLog.String(), "4711.0815")
	assert.Equal(t, 1, scan(t, c).DB.Conns)

	n.Set("pay", "tenant", "7")
	hasConns(t, c, 2)
}

func TestAnUnsetKeyStaysWithAWarning(t *testing.T) {
	n := newNode(t)
	n.Set("pay", "note", "kept")
	c := load[settings](t, n)
	_, err := n.Config("pay").Apply(t.Context(), rollcall.Change{Set: map[string]string{"db.conns": "2"}, Delete: []string{"note"}})
	require.NoError(t, err)
	hasConns(t, c, 2)
	assert.Equal(t, "kept", scan(t, c).Note)
	assert.Contains(t, kratosLog.String(), `key "note" was unset`)
}

func TestNextGivesWhatChangedSinceLoadAndNothingElse(t *testing.T) {
	n := newNode(t)
	n.Set("pay", "note", "loaded")
	source := NewSource[settings](n.Config("pay"))
	_, err := source.Load()
	require.NoError(t, err)

	early, err := source.Watch()
	require.NoError(t, err)
	states := make(chan rollcall.ConfigState, 2)
	states <- rollcall.ConfigState{Entries: entries{"note": {Value: "loaded", IsSet: true}}}
	states <- rollcall.ConfigState{Entries: entries{"note": {Value: "changed", IsSet: true}}}
	early.(*configWatcher).values = states

	n.Set("pay", "note", "changed")
	late, err := source.Watch()
	require.NoError(t, err)
	for _, w := range []config.Watcher{early, late} {
		values, err := w.Next()
		require.NoError(t, err)
		assert.Equal(t, []*config.KeyValue{{Key: "note", Value: []byte("changed")}}, values)
		require.NoError(t, w.Stop())
	}
	_, err = late.Next()
	assert.ErrorIs(t, err, context.Canceled)
}

func TestTheSourceGoesOnThroughAnOutageAndAWipe(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n, operator := testbed.Join(t, s, testbed.Steady), testbed.Join(t, s, testbed.Steady)
		operator.Set("pay", "db.conns", "1", "note", "kept")
		c := load[settings](t, n)

		n.Link.Cut()
		redistest.Until(t, "the outage is noticed", func() bool { return !n.Stats().Connected })
		operator.Set("pay", "db.conns", "2")
		assert.Equal(t, 1, scan(t, c).DB.Conns)
		n.Link.Restore()
		hasConns(t, c, 2)

		require.NoError(t, operator.Close())
		require.NoError(t, s.Do("FLUSHALL").Err())
		operator = testbed.Join(t, s, testbed.Steady)
		redistest.Until(t, "it is written back", func() bool {
			state, err := operator.Config("pay").Read(t.Context())
			return err == nil && state.Entries["note"].Value == "kept" && state.Entries["db.conns"].Value == "2"
		})
		operator.Set("pay", "db.conns", "3")
		hasConns(t, c, 3)
	})
}

func TestAnAppStartsFromItsStateDirWithoutRedis(t *testing.T) {
	t.Parallel()
	s, saving := redistest.Mini(t), testbed.Steady
	saving.StateDir = t.TempDir()
	operator, first := testbed.Join(t, s, testbed.Steady), testbed.Join(t, s, saving)
	operator.Set("pay", "db.conns", "1")
	operator.Add("mail", "a")
	c := load[settings](t, first)
	operator.Set("pay", "db.conns", "2")
	hasConns(t, c, 2)
	first.Sees("mail", "a")
	require.NoError(t, first.Close())

	unsaved, second := testbed.Join(t, s, testbed.Steady), testbed.Join(t, s, saving)
	unsaved.Link.Cut()
	second.Link.Cut()
	_, err := NewSource[settings](unsaved.Config("pay")).Load()
	require.ErrorContains(t, err, `config "pay"`)

	c = load[settings](t, second)
	assert.Equal(t, 2, scan(t, c).DB.Conns)
	registry := NewRegistry(second.Client)
	require.NoError(t, registry.Register(t.Context(), payAt("http://127.0.0.1:1")))
	mail, err := registry.GetService(t.Context(), "mail")
	require.NoError(t, err)
	assert.Len(t, mail, 1)

	operator.Set("pay", "db.conns", "3")
	second.Link.Restore()
	hasConns(t, c, 3)
	operator.Sees("pay", "a")
}
