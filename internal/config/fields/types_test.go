package fields

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type row struct {
	ID   int64
	Name string
	Tags map[string]float64
}

func parse(t *testing.T, typ reflect.Type, text string) (reflect.Value, error) {
	p, name, err := parserFor(typ)
	require.NoError(t, err)
	value, err := p.run(text, name, false)
	if err == nil {
		assert.NoError(t, Check(name, text, false), "a write's check refuses %q, which a %v takes", text, typ)
	}
	return value, err
}

func reads[T any](t *testing.T, want T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if value, err := parse(t, reflect.TypeFor[T](), text); assert.NoError(t, err) {
			assert.Equal(t, want, value.Interface(), "%q", text)
		}
	}
}

func refuses[T any](t *testing.T, cause string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		_, err := parse(t, reflect.TypeFor[T](), text)
		assert.ErrorContains(t, err, cause, "%q", text)
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	reads(t, true, "true", " TRUE\r\n", "yes", "On", "1", "\ufefftrue")
	reads(t, false, "False", "no", "off", "0")
	reads(t, 1000, "1000", "+1000", "01000", "1_000", "\u00a01000\n")
	reads(t, 1.5, "1.5", " 15e-1")
	reads(t, 90*time.Second, "90s", "1m30s", "1m 30s", "90 s", "90S", "1.5m")
	reads(t, time.Duration(0), "0")
	reads(t, " kept\n", " kept\n")
	reads(t, []byte("a,b"), "a,b")
	reads(t, slog.LevelWarn, "warn\n")
	reads(t, time.Date(2030, 1, 31, 8, 0, 0, 0, time.UTC), "2030-01-31T08:00:00Z")
	reads(t, []string{"a", "b"}, "a,b", " a , b,\n", `["a", "b"]`, "\ufeff[\"a\",\r\n\"b\"]")
	reads(t, []time.Duration{time.Second}, "1s", `["1s"]`)
	reads(t, []*int{new(1), new(2)}, "1,2", "[1, 2]")
	reads(t, []int{}, "", "[]")
	reads(t, new(5), "5")
	reads(t, (*int)(nil), "", " ")
	reads(t, new(""), "")
	reads(t, map[string]int{"a": 1}, `{"a": 1}`)
	reads(t, json.RawMessage("7"), "7")
}

func TestAmbiguousValuesAreRefusedWithTheCause(t *testing.T) {
	refuses[time.Duration](t, "has no unit", "30", "1.5")
	refuses[time.Duration](t, "is not a duration", "", "1d", "1M")
	refuses[float64](t, "comma", "1,5")
	refuses[float64](t, "finite", "NaN", "inf", "")
	refuses[int](t, "comma", "1,000")
	refuses[int](t, "whole number", "1.5", "0x10", "")
	refuses[int8](t, "out of range", "128")
	refuses[uint](t, "negative", "-1")
	refuses[bool](t, "true or false", "", "2")
	refuses[time.Time](t, "zone", "2030-01-31 08:00")
	refuses[netip.Addr](t, "not a valid netip.Addr", "x")
	refuses[[]int](t, "item 2", "1,x", "1,,2", "[1, null]")
	refuses[[]string](t, "line break", "a\nb")
	refuses[[]string](t, "in quotes", `"a","b"`)
	refuses[[]string](t, "not UTF-8", "caf\xe9,tea", "[\"caf\xe9\"]", "\xff\xfea\x00,\x00b\x00")
	refuses[[]row](t, "empty or null", "null", " ")
	refuses[[]row](t, "must start with '['", "{}")
	refuses[[]row](t, "line 2, column 9", "[\r\n{\"ID\":1,}]")
	refuses[[]row](t, "line 1", `[{"ID": "x"}]`)
	refuses[[]row](t, "not UTF-8", "\xff\xfe[\x00]\x00")
}

var supported = []reflect.Type{
	reflect.TypeFor[string](), reflect.TypeFor[bool](), reflect.TypeFor[int](), reflect.TypeFor[int8](), reflect.TypeFor[uint16](),
	reflect.TypeFor[uint64](), reflect.TypeFor[float32](), reflect.TypeFor[float64](), reflect.TypeFor[time.Duration](),
	reflect.TypeFor[*int64](), reflect.TypeFor[[]string](), reflect.TypeFor[[]int64](), reflect.TypeFor[[]float64](),
	reflect.TypeFor[[]bool](), reflect.TypeFor[[2]int](), reflect.TypeFor[row](), reflect.TypeFor[[]row](), reflect.TypeFor[map[string][]uint64](),
}

func textOf(t *testing.T, value reflect.Value) string {
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			return ""
		}
		return textOf(t, value.Elem())
	case reflect.Slice, reflect.Array, reflect.Map, reflect.Struct:
		text, err := json.Marshal(value.Interface())
		require.NoError(t, err)
		return string(text)
	}
	return fmt.Sprint(value)
}

func TestAnyValueSurvivesTextAndBack(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for _, typ := range supported {
		for range 100 {
			value, ok := quick.Value(typ, random)
			require.True(t, ok)
			back, err := parse(t, typ, textOf(t, value))
			require.NoError(t, err)
			require.Equal(t, value.Interface(), back.Interface())
		}
	}
	for range 100 {
		instant, addr := time.Unix(random.Int63n(1<<33), random.Int63n(1e9)).UTC(), netip.AddrFrom16([16]byte{0: 0xfd, 15: byte(random.Int())})
		reads(t, instant, instant.Format(time.RFC3339Nano))
		reads(t, []netip.Addr{addr, addr}, addr.String()+","+addr.String())
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "1", "1 m 3S", "a,b", `["a", 1]`, `[{"ID": 1}]`, "{\"a\":\r\n[1,}", "\ufeff{}", "[::1]:80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		Redact("message "+text, []string{text})
		for _, typ := range supported {
			value, err := parse(t, typ, text)
			if err != nil {
				require.NotContains(t, err.Error(), "parsing panicked")
				continue
			}
			again, err := parse(t, typ, textOf(t, value))
			require.NoError(t, err)
			require.Equal(t, value.Interface(), again.Interface())
		}
	})
}

func TestTimeTakesASpaceForTheT(t *testing.T) {
	want, err := time.Parse(time.RFC3339, "2030-01-31T08:00:00+08:00")
	require.NoError(t, err)
	reads(t, want, "2030-01-31 08:00:00+08:00", "2030-01-31 08:00:00 +08:00\n")
	reads(t, map[string]*time.Time{"at": &want}, `{"at": "2030-01-31 08:00:00+08:00"}`)
	refuses[time.Time](t, "zone", "2030-01-31 08:00:00")

	assert.ErrorContains(t, Check("time", "2030-01-31 08:00:00+08:00", false), "older build", "a released process would reject it")
	assert.NoError(t, Check("[]time", "2030-01-31T08:00:00+08:00", false))
	assert.Error(t, Check("timestamp", "tomorrow", false))
	assert.Equal(t, "[]time", DisplayName("[]timestamp"))
}

func TestURLsAndZonesAreText(t *testing.T) {
	want := url.URL{Scheme: "https", Host: "example.com"}
	reads(t, want, " https://example.com\n", `{"Scheme": "https", "Host": "example.com"}`)
	reads(t, &want, "https://example.com")
	reads(t, (*url.URL)(nil), "")
	reads(t, []url.URL{want, want}, "https://example.com, https://example.com")
	reads(t, []*url.URL{&want}, `["https://example.com"]`, `[{"Scheme": "https", "Host": "example.com"}]`)
	refuses[url.URL](t, "is not a URL: invalid port", "http://h:x")
	assert.Error(t, Check("*url", "http://h:x", false))

	for text, offset := range map[string]int{"Asia/Shanghai\n": 8 * 3600, "UTC": 0, "-03:30": -(3*3600 + 1800)} {
		zone, err := parse(t, zoneType, text)
		require.NoError(t, err)
		_, got := time.Unix(1e9, 0).In(zone.Interface().(*time.Location)).Zone()
		assert.Equal(t, offset, got, text)
	}
	local, err := parse(t, zoneType, "Local")
	require.NoError(t, err)
	assert.Same(t, time.Local, local.Interface())
	reads(t, (*time.Location)(nil), "")
	reads(t, []*time.Location{time.UTC, time.UTC}, "UTC,UTC")
	refuses[*time.Location](t, "Asia/Shanghai", "Beijing", "UTC+8", "../../etc/passwd")
}

func TestStructThatTakesNoPlainTextIsToldWhatToUse(t *testing.T) {
	refuses[net.IPNet](t, "replace net.IPNet with netip.Prefix", "10.0.0.0/8")
	refuses[[]*net.IPNet](t, "netip.Prefix", "10.0.0.0/8")
	refuses[time.Location](t, "with *time.Location", "UTC")
	refuses[row](t, "UnmarshalText", "7")
}

func TestFileModeWithALeadingZeroIsOctal(t *testing.T) {
	reads(t, fs.FileMode(0o644), "0644", "0o644", "420")
	reads(t, fs.FileMode(0), "0")
	reads(t, []fs.FileMode{0o600, fs.ModeDir | 0o755}, "0600, 020000000755")
	refuses[fs.FileMode](t, "octal", "0689")
	reads(t, uint32(644), "0644")
}

// A released writer judges a value by these names, with the parsers that it had.
func TestWiderTypesHaveNamesThatTheReleaseDoesNotJudge(t *testing.T) {
	for _, zero := range []any{time.Time{}, &time.Time{}, []time.Time{}, url.URL{}, []*url.URL{}, time.UTC, []*time.Location{}, fs.FileMode(0)} {
		_, name, err := parserFor(reflect.TypeOf(zero))
		require.NoError(t, err)
		assert.NotContains(t, []string{"time", "uint32", "json object", "json array"}, strings.TrimLeft(name, "*[]"), "%T", zero)
	}
}
