package fields

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type retry struct {
	Backoff []time.Duration
}

type rule struct {
	retry
	Name    string                    `json:"name"`
	Percent int                       `json:"percent"`
	Timeout time.Duration             `json:"timeout"`
	Idle    *time.Duration            `json:"idle,string"`
	ByRoute map[string]time.Duration  `json:"routes"`
	Buckets map[time.Duration]float64 `json:"buckets"`
	Extra   json.RawMessage           `json:"extra"`
	Next    *rule                     `json:"next"`
	Ignored int                       `json:"-"`
}

func fieldOf[T any](t testing.TB, tag string) *Field {
	list, err := Of(reflect.StructOf([]reflect.StructField{{Name: "A", Type: reflect.TypeFor[T](), Tag: reflect.StructTag(`config:"` + tag + `"`)}}))
	require.NoError(t, err)
	return &list[0]
}

func TestDurationsHaveUnitsAnywhereInsideJSON(t *testing.T) {
	reads(t, []rule{{
		retry: retry{[]time.Duration{time.Second, 2}}, Name: "5s", Timeout: 5 * time.Second, Idle: new(time.Minute),
		ByRoute: map[string]time.Duration{"5s": time.Hour}, Buckets: map[time.Duration]float64{time.Millisecond: 1, 7: 2},
		Extra: json.RawMessage(`{"timeout": "5s"}`), Next: &rule{Timeout: 90 * time.Second, Idle: new(time.Duration(3))},
	}}, `[{"backoff": ["1s", 2], "name": "5s", "TIMEOUT": "5s", "idle": "1m", "routes": {"5s": "1h"}, "buckets": {"1ms": 1, "7": 2},
		"extra": {"timeout": "5s"}, "next": {"time\u006fut": "1m 30s", "idle": "3"}}]`)
	reads(t, rule{Timeout: 5}, `{"timeout": 5}`)

	refuses[rule](t, `line 2, column 12: "5" has no unit`, "{\n\"timeout\": \"5\"}")
	refuses[rule](t, "is not a duration", `{"timeout": "1d"}`)
	refuses[rule](t, "line 1, column 32", `{"timeout": "5h", "percent": "x"}`, `{"timeout": 1234, "percent": "x"}`)
}

func TestUnknownAndRepeatedFieldsAreWarnedOf(t *testing.T) {
	f := fieldOf[[]rule](t, "rules")
	const slip = "[{\"name\": \"a\"},\n{\"percnet\": 50}, {\"percnet\": 5}]"
	assert.Equal(t, []string{`line 2, column 2: field "percnet" is unknown; did you mean "percent"?`}, f.Warnings(slip, "", false))
	assert.Empty(t, f.Warnings(slip, `[{"percnet": 1}]`, false), "the current value has it already")
	assert.Equal(t, []string{`line 1, column 17: field "Percent" is there twice`}, f.Warnings(`[{"percent": 1, "Percent": 2}]`, slip, false))
	assert.Len(t, f.Warnings(`[{"routes": {"a": 0, "A": 0, "a": 0}, "extra": {"b": 1, "b": 2}, "Ignored": 1}]`, "[]", false), 3)
	assert.Empty(t, f.Warnings("\ufeff"+`[{"NAME": "\"}", "backoff": ["1s"], "extra": {"any": [{}]}, "next": null}]`, "", false))

	var many []string
	for i := range 1000 {
		many = append(many, fmt.Sprintf(`{"f%d": 1}`, i))
	}
	assert.Len(t, f.Warnings("["+strings.Join(many, ",")+"]", "", false), mostDoubts)
}

func TestStrictRefusesUnknownAndRepeatedFields(t *testing.T) {
	type config struct {
		Group struct {
			Rule *rule `config:"rule" default:""`
		} `config:"group,strict"`
	}
	list, err := Of(reflect.TypeFor[config]())
	require.NoError(t, err)
	for _, f := range []*Field{&list[0], fieldOf[rule](t, "rule, strict")} {
		_, err = f.Parse(`{"next": {"percnet": 50}}`, false)
		assert.ErrorContains(t, err, `did you mean "percent"?`)
		_, err = f.Parse(`{"percent": 1, "percent": 2}`, false)
		assert.ErrorContains(t, err, "twice")
		_, err = f.Parse(`{"percent": 1, "timeout": 5, "idle": "5s"}`, false)
		assert.NoError(t, err)
	}
	_, err = fieldOf[rule](t, "rule,strict,secret").Parse(`{"hunter2": 1}`, false)
	assert.EqualError(t, err, "the secret value does not parse as json object")
}

func TestFieldsAreMatchedAsEncodingJSONMatchesThem(t *testing.T) {
	type left struct{ Both, Tagged, Deep int }
	type right struct {
		Both  int
		Other int `json:"Tagged"`
	}
	type outer struct {
		left
		*right
		retry  `json:"named"`
		Deep   int
		Dash   int `json:"-,"` //nolint:staticcheck // the field named "-" is a case under test
		hidden int //nolint:unused // the case under test
	}
	for _, name := range []string{"Both", "Tagged", "tagged", "Other", "Deep", "named", "Backoff", "retry", "left", "-", "Dash", "hidden"} {
		text := fmt.Sprintf(`{%q: null}`, name)
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		unknown := decoder.Decode(&outer{right: &right{}}) != nil
		assert.Equal(t, unknown, len(fieldOf[outer](t, "a").Warnings(text, "", false)) > 0, name)
	}
}

func TestWhatIsProbablyNotMeantIsWarnedOf(t *testing.T) {
	for _, c := range []struct {
		field    *Field
		says     string
		doubtful []string
		meant    []string
	}{
		{fieldOf[rule](t, "a"), "nanoseconds", []string{`{"timeout": 5}`, `{"routes": {"a": 30000}}`}, []string{`{"timeout": 0}`, `{"timeout": 5000000000}`}},
		{fieldOf[[]string](t, "a"), "is one item", []string{"北京，上海", "a;b", "a, b、c"}, []string{"a,b", `["a;b"]`, ""}},
		{fieldOf[string](t, "a"), "white space", []string{"a ", "a\n"}, []string{"a;b", "", "a\nb\n"}},
		{fieldOf[*url.URL](t, "a"), "scheme", []string{"example.com/x", "localhost:80"}, []string{"https://example.com", "/x", "", "mailto:a@b"}},
		{fieldOf[fs.FileMode](t, "a"), "octal", []string{"644", "755"}, []string{"0644", "420", "493"}},
	} {
		for _, text := range c.doubtful {
			_, err := c.field.Parse(text, false)
			require.NoError(t, err)
			if warnings := c.field.Warnings(text, "", false); assert.Len(t, warnings, 1, text) {
				assert.Contains(t, warnings[0], c.says)
			}
			assert.Empty(t, c.field.Warnings(text, text, false))
		}
		for _, text := range c.meant {
			assert.Empty(t, c.field.Warnings(text, "", false), text)
		}
	}
}

func TestWarningsHideASecret(t *testing.T) {
	warnings := fieldOf[rule](t, "a,secret").Warnings(`{"percent7": 1, "percent7": 2, "timeout": 777}`, "", false)
	warnings = append(warnings, fieldOf[[]string](t, "a").Warnings("777;percent", "", true)...)
	assert.Len(t, warnings, 4)
	assert.NotRegexp(t, "percent|777", strings.Join(warnings, "\n"))
}

func FuzzDocument(f *testing.F) {
	for _, seed := range []string{`{"timeout": "5s", "next": {"idle": "7", "x": [1, {"\"": null}]}}`, `{"buckets": {"1": 1}, "backoff": [1e3]}`} {
		f.Add(seed)
	}
	loose, strict := fieldOf[rule](f, "a"), fieldOf[rule](f, "a,strict")
	f.Fuzz(func(t *testing.T, text string) {
		loose.Warnings(text, "{}", false)
		if _, err := strict.Parse(text, false); err != nil {
			require.NotContains(t, err.Error(), "parsing panicked")
		}
		value, err := loose.Parse(text, false)
		var plain rule
		if strings.HasPrefix(text, "{") && strings.ToValidUTF8(text, "") == text && json.Unmarshal([]byte(text), &plain) == nil {
			require.NoError(t, err)
			require.Equal(t, plain, value.Interface(), "what encoding/json reads is read the same")
		}
	})
}

func BenchmarkTable(b *testing.B) {
	text := "[" + strings.Repeat(`{"name": "sword of the north", "percent": 12, "timeout": 5000000000},`, 50_000) + "{}]"
	f := fieldOf[[]rule](b, "a")
	b.Run("Parse", func(b *testing.B) {
		for b.Loop() {
			_, _ = f.Parse(text, false)
		}
	})
	b.Run("Warnings", func(b *testing.B) {
		for b.Loop() {
			f.Warnings(text, text, false)
		}
	})
}
