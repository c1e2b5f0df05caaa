package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

type orders struct {
	DB struct {
		DSN  string `config:"dsn,secret" default:""`
		Pool int    `config:"pool" default:"1"`
	} `config:"db"`
	Version string         `config:"version" default:""`
	Quotas  map[string]int `config:"quotas" default:"{}"`
}

func saved(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestEachFormatImportsByTheDeclaredKeysHoweverItWasSaved(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		testbed.Bind[orders](n, "orders")
		const want = `{"db.dsn": "pg://u:hunter2@é\\x", "db.pool": "8", "version": "1.10", "quotas": "{\"no\":7}"}`
		for name, clean := range map[string]string{
			"a.YML":        "db:\n  dsn: pg://u:hunter2@é\\x\n  pool: 8\nversion: 1.10 # not 1.1\nquotas:\n  no: 7\n",
			"a.properties": "# orders\ndb.dsn = pg\\://u\\:hunter2@\\u00e9\\\\x\ndb.pool: 8\nversion=1.\\\n  10\nquotas={\"no\":7}\n",
			"a.json":       `{"db": {"dsn": "pg://u:hunter2@é\\x", "pool": 8},` + "\n" + `"version": 1.10, "quotas": {"no": 7}}`,
		} {
			windows := strings.ReplaceAll(clean, "\n", "\r\n")
			utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
			require.NoError(t, err)
			sh.ok("config", "rollback", "orders", "0")
			assert.NotContains(t, sh.ok("config", "import", "orders", saved(t, name, clean)), "hunter2")
			assert.JSONEq(t, want, sh.ok("config", "export", "orders", "--show-secrets"), name)
			sh.ok("config", "diff", "orders", saved(t, name, "\ufeff"+windows))
			sh.with(utf16).ok("config", "diff", "orders", "-", "--format", filepath.Ext(name)[1:])
		}
		sh.with("version: 2\n").fails(exitFailure, "add --format yaml", "config", "import", "orders", "-")
		sh.with("{}").fails(exitUsage, "not json, yaml or properties", "config", "import", "orders", "-", "--format", "toml")
		sh.fails(exitFailure, "line 2", "config", "import", "orders", saved(t, "a.yaml", "version: 1\nversion: 2\n"))
	})
}

func TestNestingThatNoProcessDeclaresNeedsAFlag(t *testing.T) {
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		yaml := saved(t, "a.yaml", "db:\n  pool: 8\n")
		sh.fails(exitFailure, "add --nested keys for dotted keys, or --nested json", "config", "import", "app", yaml)
		assert.Equal(t, "CONFIG\n", sh.ok("config", "list"))
		sh.ok("config", "import", "app", yaml, "--nested", "keys")
		sh.ok("config", "import", "app", yaml, "--nested", "json")
		assert.JSONEq(t, `{"db.pool": "8", "db": "{\"pool\":8}"}`, sh.ok("config", "export", "app"))

		sh.with(`{"db": {"pool": 8}}`).fails(0, "one key with a JSON value", "config", "import", "other", "-")
		assert.JSONEq(t, `{"db": "{\"pool\":8}"}`, sh.ok("config", "export", "other"))
	})
}

func TestQuotesInPropertiesAreKeptWithANote(t *testing.T) {
	each(t, func(t *testing.T, sh shell, _ *testbed.Node) {
		r := sh.fails(0, `quotes around the value of "city"`, "config", "import", "app", saved(t, "a.properties", "city=\"Lima\"\nsay=\"a\" or \"b\"\n"))
		assert.NotContains(t, r.stderr, `value of "say"`)
		assert.JSONEq(t, `{"city": "\"Lima\"", "say": "\"a\" or \"b\""}`, sh.ok("config", "export", "app"))
	})
}

func TestDiffShowsDriftButNotSecretsThatTheFileLacks(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		file := saved(t, "app.yaml", "limit: 20\n")
		sh.fails(exitDrift, `no config "app"`, "config", "diff", "app", file)
		testbed.Bind[settings](n, "app")
		n.Set("app", "limit", "20", "pin", "777002")
		assert.Empty(t, sh.ok("config", "diff", "app", file))

		n.Set("app", "limit", "30", "note", "by hand")
		r := sh.fails(exitDrift, "differs from", "config", "diff", "app", file)
		assert.Equal(t, "limit  30       ->  20\nnote   by hand  ->  (not set)\n", r.stdout)
		sh.fails(exitFailure, "no such file", "config", "diff", "app", file+".gone")

		sh.ok("config", "import", "app", file, "--prune", "--keep-secrets")
		assert.JSONEq(t, `{"limit": "20", "pin": "777002"}`, sh.ok("config", "export", "app", "--show-secrets"))
	})
}

func TestPruningARequiredSecretIsRefused(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Set("app", "token", "hunter2")
		b := testbed.Bind[struct {
			Token string `config:"token,secret"`
			Limit int    `config:"limit" default:"1"`
		}](n, "app")
		for _, when := range []string{"while it runs", "after it has stopped"} {
			r := sh.with(`{"limit": 2}`).run("config", "import", "app", "-", "--prune")
			assert.NotZero(t, r.code, when)
			assert.Contains(t, r.stderr, `"token"`, when)
			assert.JSONEq(t, `{"token": "hunter2"}`, sh.ok("config", "export", "app", "--show-secrets"), when)
			_ = b.Close()
		}
	})
}

func TestImportSaysWhetherAMaskedKeyIsKeptOrMissing(t *testing.T) {
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Set("app", "kept", "1")
		r := sh.with(`{"kept": "<masked secret>", "lost": "<masked secret>"}`).run("config", "import", "app", "-")
		assert.Contains(t, r.stderr, `"kept" is masked in the file, and stays as it is`)
		assert.Contains(t, r.stderr, `"lost" is masked in the file and missing`)
	})
}

func TestAnImportOfTheSameValuesWinsOverAWriteThatRedisLost(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	sh, straggler := shell{t: t, url: "redis://" + s.Addr, stdin: `{"limit": 20}`}, testbed.Join(t, s, testbed.Steady)
	b := testbed.Bind[settings](straggler, "app")
	sh.ok("config", "import", "app", "-")
	require.NoError(t, s.Do("SAVE").Err())
	sh.ok("config", "set", "app", "limit=13", "note=lost", "--wait")
	straggler.Link.Cut()
	s.Kill()
	s.Restart()

	sh.fails(0, "no change", "config", "import", "app", "-")
	straggler.Link.Restore()
	assert.JSONEq(t, `{"limit": "20", "note": "lost"}`, sh.prints("lost", "config", "export", "app"))
	redistest.Until(t, "the straggler has the file's value", func() bool { return b.Get().Limit == 20 })
}

func TestAnExportReadsBackWithAKeyThatIsNoLongerDeclared(t *testing.T) {
	each(t, func(_ *testing.T, sh shell, n *testbed.Node) {
		n.Set("app", "retired", "1")
		testbed.Bind[settings](n, "app")
		sh.with(sh.ok("config", "export", "app")).fails(0, "no change", "config", "import", "app", "-")
	})
}

func TestABackslashThatPropertiesWouldLoseGetsAWarningWithItsLine(t *testing.T) {
	t.Parallel()
	sh := shell{t: t, url: "redis://" + redistest.Mini(t).Addr}
	r := sh.run("config", "import", "app", saved(t, "app.properties", strings.Join([]string{
		`meant=C\:\\temp\\new \u00e9 a\=b`,
		`path=C:\temp\new`,
		`digits=\d+`,
		`dir=D:\`,
		`swallowed=1`,
		`list=a=1,\`,
		`  b=2`,
	}, "\r\n")))
	require.Zero(t, r.code, r.stderr)
	assert.Contains(t, r.stderr, `line 2: key "path": a backslash is read as an escape`)
	assert.Contains(t, r.stderr, `line 3: key "digits": a backslash is read as an escape`)
	assert.Contains(t, r.stderr, `line 4: key "dir": a backslash at the end of the line`)
	assert.Equal(t, 3, strings.Count(r.stderr, `write \\ for a backslash`))
	assert.Equal(t, "C:\temp\new", sh.ok("config", "get", "app", "path", "--raw"), "as Java reads it")
}

func TestAFileOfAnotherFormatGetsTheListOfFormats(t *testing.T) {
	t.Parallel()
	sh := shell{t: t, url: "redis://" + redistest.Mini(t).Addr}
	for name, text := range map[string]string{".env": "export A=1\n", "app.toml": "[db]\nurl = \"x\"\n", "app.ini": "# db\nurl=x\n"} {
		for _, command := range []string{"import", "diff"} {
			sh.fails(exitFailure, name+": the formats are JSON, YAML and Java properties", "config", command, "app", saved(t, name, text))
		}
	}
}
