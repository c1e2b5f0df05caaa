package configfile

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/limits"
)

type values = map[string]string

var declared = Options{Declared: map[string]string{
	"name": "string", "regions": "[]string", "limits": "json object", "items": "json array",
	"db.dsn": "string", "db.pool.size": "int", "db.params": "*json object",
}}

func reads(t *testing.T, format Format, opts Options, text string, want values) {
	t.Helper()
	if file, err := Read(text, format, opts); assert.NoError(t, err, text) {
		assert.Equal(t, want, file.Values, text)
	}
}

func TestFormatComesFromTheExtension(t *testing.T) {
	for path, want := range map[string]Format{"a.yaml": YAML, "A.YML": YAML, "a.properties": Properties, "a.json": JSON, "a.bak": JSON, "-": JSON} {
		assert.Equal(t, want, FormatOf(path), path)
	}
	_, err := ParseFormat("toml")
	assert.ErrorContains(t, err, "json, yaml or properties")
}

func TestYAMLScalarsKeepTheTextThatWasTyped(t *testing.T) {
	for _, typed := range []string{"1.10", "007", "0x1F", "1e3", "1_000", "no", "True", "12:30", "2030-01-31", ".inf", "12345678901234567890123", "${HOME}", "北京"} {
		reads(t, YAML, Options{}, "a: "+typed+" # why\n", values{"a": typed})
	}
	reads(t, YAML, Options{}, "---\na: 'null'\nb: \"\"\n010: !!str 1\nc: |\n  x\n  y\n---\n", values{"a": "null", "b": "", "010": "1", "c": "x\ny\n"})
	reads(t, YAML, declared, "regions: [no, 1.10, 007, True, 'a,b', <&>]", values{"regions": `["no",1.10,"007","True","a,b","<&>"]`})
	reads(t, YAML, declared, "items:\n- {z: 1e999, a: '1', on: True, wait: 5s, none: ~}", values{"items": `[{"z":1e999,"a":"1","on":true,"wait":"5s","none":null}]`})
}

func TestNestingFollowsTheDeclaredKeys(t *testing.T) {
	want := values{"db.dsn": "x", "db.pool.size": "5", "db.params": `{"a":{"b":1}}`, "limits": `{"eu":2}`}
	for _, opts := range []Options{declared, {declared.Declared, AsKeys}, {declared.Declared, AsJSON}} {
		reads(t, YAML, opts, "db:\n  dsn: x\n  pool:\n    size: 5\n  params:\n    a: {b: 1}\nlimits:\n  eu: 2\n", want)
		reads(t, JSON, opts, `{"db": {"dsn": "x", "pool.size": 5, "params": {"a": {"b": 1}}}, "limits": {"eu": 2}}`, want)
	}
	reads(t, YAML, declared, "name: x\ndb:\n  # dsn: y\n", values{"name": "x"})
}

func TestNestingThatNothingDeclaresMustBeSettled(t *testing.T) {
	const text = `{"a": {"b": {"c": 1}}, "list": [1, 2]}`
	whole := values{"a": `{"b":{"c":1}}`, "list": "[1,2]"}
	for _, format := range []Format{YAML, JSON} {
		reads(t, format, Options{Nested: AsKeys}, text, values{"a.b.c": "1", "list": "[1,2]"})
		reads(t, format, Options{Nested: AsJSON}, text, whole)
	}
	_, err := Read(text, YAML, Options{})
	require.ErrorIs(t, err, ErrAmbiguous)

	file, err := Read(text, JSON, Options{})
	require.NoError(t, err)
	assert.Equal(t, File{Values: whole, KeptAsJSON: []string{"a"}}, file)
}

func TestAliasesAndMergesAreExpanded(t *testing.T) {
	reads(t, YAML, Options{Nested: AsKeys}, "a: &a {x: 1, y: &y 2}\nb: &b {x: 3, z: *y}\nc:\n  <<: [*a, *b]\n  y: 4\n",
		values{"a.x": "1", "a.y": "2", "b.x": "3", "b.z": "2", "c.x": "1", "c.y": "4", "c.z": "2"})
}

func TestPropertiesAreReadAsJavaReadsThem(t *testing.T) {
	reads(t, Properties, Options{}, strings.Join([]string{
		`# a comment does not go on \`, `url = jdbc\:mysql\://h/db?a=b`, `! another`, ``,
		`path:C:\\temp\\`, `  lines one\ntwo`, `list = a, \`, `    #b`, `spaced\ key=kept `, `long\`, ` key=1`,
		`home=${HOME}${`, `city=\u5317京\uD83D\ude00\\uD83D`, `empty`, `last=x\`,
	}, "\r\n"), values{
		"url": "jdbc:mysql://h/db?a=b", "path": `C:\temp\`, "lines": "one\ntwo", "list": "a, #b", "spaced key": "kept ", "longkey": "1",
		"home": "${HOME}${", "city": `北京😀\uD83D`, "empty": "", "last": "x",
	})
}

func TestRefusalsGiveTheLineAndNoValue(t *testing.T) {
	for format, causes := range map[Format]values{
		YAML: {
			"name: hunter2\nname: hunter2":             `line 2: key "name" is there twice, first at line 1`,
			"db.dsn: hunter2\ndb:\n  dsn: hunter2":     `line 3: key "db.dsn" is there twice, first at line 1`,
			"limits:\n  a: 1\n  a: 2":                  `line 3: key "a" is there twice`,
			"name: x\n---\nname: hunter2":              "line 2: a second YAML document",
			"a: 1\nname: *hunter2":                     "line 2, column 7: an alias has no anchor",
			"a: 1\nname: !hunter2":                     "line 2: a tag is not understood",
			"a: 1\nname: #hunter2":                     `line 2: key "name" is null`,
			"a: 1\nname: @hunter2":                     "line 2, column 7",
			"a: 1\nname: 'hunter2\nb: 2":               "from line 2",
			"db:\n\tdsn: hunter2":                      "not tabs",
			"name: [hunter2]":                          `line 1: key "name" takes a single string`,
			"name: {hunter2}":                          `line 1: key "name" takes a single string`,
			"name: {{hunter2}}":                        "line 1: a key is a list or a mapping",
			"a: 1\ndbb:\n  dsn: hunter2":               `line 2: no binding declares "dbb" (did you mean "db"?)`,
			"items: &a\n- *a":                          "line 2: an alias is inside its own anchor",
			"limits:\n  <<: hunter2":                   "line 2: << takes a mapping",
			"name=hunter2":                             "not a YAML mapping",
			"# nothing\n":                              "no keys",
			"name: " + strings.Repeat("x", 4<<20+1):    "4 MiB",
			"items: " + strings.Repeat("[", 1_000_000): "depth",
		},
		JSON: {
			"{\"name\": \"hunter2\",\n\"name\": 2}":     `line 2: key "name" is there twice`,
			"{\"db.dsn\": 1,\n\"db\": {\n\"dsn\": 2}}":  `line 3: key "db.dsn" is there twice`,
			"{\"db\": {},\n\"db\": {}}":                 `line 2: key "db" is there twice`,
			"{\"db\": {\n\"dsn\": null}}":               `line 2: key "db.dsn" is null`,
			"{\n\"name\": \"hunter2\" \"db.dsn\": 1}\n": "line 2, column 19",
			`["hunter2"]`: "not one JSON object",
		},
		Properties: {
			"a=1\\\n2\n\na=hunter2": `line 4: key "a" is there twice, first at line 1`,
			"a=1\n=hunter2":         "line 2: a value has no key",
			"a=1\nb=C:\\uhunter2":   `line 2: \u needs four`,
			"# nothing":             "no keys",
		},
	} {
		for text, cause := range causes {
			if _, err := Read(text, format, declared); assert.ErrorContains(t, err, cause, limits.Quote(text)) {
				assert.NotContains(t, err.Error(), "hunter2")
			}
		}
	}
}

func TestSlipsOfTypingAndPastingAreNamed(t *testing.T) {
	for format, causes := range map[Format]values{
		YAML: {
			"```yaml\nname: hunter2\n```":   "code fence",
			"name:\u00a0hunter2\na: 1":      "line 1: a no-break",
			"a: 1\nname:\u00a0hunter2\n":    "line 2: a no-break",
			"db:\n\u00a0\u00a0dsn: hunter2": "line 2: a no-break",
			"a: 1\nname：hunter2\n\nb: 2":    "line 2: a full-width colon",
			"name:hunter2\na: 1":            "line 1: the colon after a key needs a space",
			"db: {dsn:hunter2, a: 3}":       "line 1: the colon after a key needs a space",
			"limits: {a: 1,\n b:/hunter2}":  "line 2: the colon after a key needs a space",
			"db:\n  dsn:hunter2":            "line 2: the colon after a key needs a space",
			"db:\n  dsn:hunter2\n  a:3":     "line 2: the colon after a key needs a space",
		},
		JSON: {
			"\n```json\n{}\n```":           "code fence",
			"{\"name\": \"hunter2\",\n}":   "no comma after the last item",
			"// why\n{}":                   "no comments",
			`{"a": NaN}`:                   "no NaN",
			`{"a": -Infinity}`:             "or Infinity",
			`{"name": “hunter2”}`:          "straight double quotes",
			"{\"name\":\u00a0\"hunter2\"}": "no-break",
		},
		Properties: {
			"```\nname=hunter2\n```":   "code fence",
			"a=1\n[db]\ndsn=hunter2":   "line 2: properties have no [sections]",
			"name\u00a0=\u00a0hunter2": "line 1: a no-break",
			"\u3000name=hunter2":       "line 1: a no-break or full-width",
			"name：hunter2":             "line 1: a full-width colon",
		},
	} {
		for text, cause := range causes {
			if _, err := Read(text, format, declared); assert.ErrorContains(t, err, cause, text) {
				assert.NotContains(t, err.Error(), "hunter2")
			}
		}
	}
	reads(t, YAML, Options{}, "a: |\n  注意：x\n  \u00a0y\n\"\u00a0\": 1", values{"a": "注意：x\n\u00a0y\n", "\u00a0": "1"})
	reads(t, YAML, declared, "name:\n  host:80\nlimits: {host:80: 1, a:b: null}", values{"name": "host:80", "limits": `{"host:80":1,"a:b":null}`})
	reads(t, Properties, Options{}, "a=注意：\u00a0\nb[0]=x\nc\\：d=1", values{"a": "注意：\u00a0", "b[0]": "x", "c：d": "1"})
}

func TestAliasesThatExpandPastTheLimitsAreRefused(t *testing.T) {
	for _, c := range []struct {
		level  string
		levels int
		cause  string
	}{
		{"[*, *]", 60, "aliases expand past the limit"},
		{"{<<: [*, *]}", 60, "aliases expand past the limit"},
		{"{a: *, b: *}", 15, "too many keys"},
	} {
		text := "k0: &k0 {x: 1}\n"
		for i := range c.levels {
			text += fmt.Sprintf("k%d: &k%[1]d %s\n", i+1, strings.ReplaceAll(c.level, "*", fmt.Sprint("*k", i)))
		}
		_, err := Read(text, YAML, Options{Nested: AsKeys})
		assert.Regexp(t, `^line \d+: .*`+c.cause, err)
	}
}

func TestWrittenYAMLIsPlainWhereItCanBe(t *testing.T) {
	text, err := WriteYAML(values{"db.conns": "10", "city": "北京", "zip": "010", "motd": "a\nb\n", "bell": "\a\u202e"})
	require.NoError(t, err)
	assert.Equal(t, "bell: \"\\a\\u202E\"\ncity: 北京\ndb.conns: 10\nmotd: |\n  a\n  b\nzip: '010'\n", text)

	text, err = WriteYAML(nil)
	require.NoError(t, err)
	reads(t, YAML, Options{}, text, values{})

	_, err = WriteYAML(values{"a": "\xff"})
	assert.ErrorContains(t, err, "not UTF-8")
}

func FuzzWrittenYAMLReadsBackTheSame(f *testing.F) {
	for _, seed := range []string{
		"", " ", "\n", "null", "~", "<<", "---", "a\n\n", " a\nb", "a \nb", "a\r\nb", "\ta", "# a", "a: b", `{"a": 1}`, "[1]", "1e999", "-0",
		"********", "\x00\x1b\u0085\u2028\ufeff", "😀", strings.Repeat("long ", 50),
	} {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, key, value string) {
		if limits.CheckName("key", key) != nil {
			key = "db"
		}
		want := values{key: value, "name": value}
		text, err := WriteYAML(want)
		if !utf8.ValidString(value) {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		assert.True(t, isVisible(text), "%q", text)
		reads(t, YAML, declared, text, want)
	})
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"db:\n  dsn: &a x\nitems: [*a, {<<: {b: 1}}]", `{"db": {"dsn": 1}}`, "a=\\u0041\\\n b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []Format{JSON, YAML, Properties} {
			file, _ := Read(text, format, declared)
			for key := range file.Values {
				require.NoError(t, limits.CheckName("key", key))
			}
		}
	})
}
