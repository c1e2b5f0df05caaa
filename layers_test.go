package rollcall_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// bindOver binds "app" over shared configs.
func bindOver[T any](t *testing.T, n *testbed.Node, envPrefix string, shared ...string) *rollcall.Binding[T] {
	t.Helper()
	opts := rollcall.BindOptions{EnvPrefix: envPrefix}
	for _, name := range shared {
		opts.Shared = append(opts.Shared, n.Config(name))
	}
	b, err := rollcall.BindWith[T](t.Context(), n.Config("app"), opts)
	require.NoError(t, err)
	return b
}

func unset(t *testing.T, n *testbed.Node, config, key string) int64 {
	t.Helper()
	revision, err := n.Config(config).Apply(t.Context(), rollcall.Change{Delete: []string{key}})
	require.NoError(t, err)
	return revision
}

func TestTheStrongestLayerThatHasAKeyGivesItsValue(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		n.Set("company", "limit", "1", "greeting", "company")
		n.Set("team", "limit", "2")
		b := bindOver[settings](t, n, "", "team", "company")
		assert.Equal(t, settings{2, 2 * time.Second, "company"}, *b.Get())
		assert.Zero(t, b.Revision())

		n.Set("app", "limit", "3", "greeting", "")
		assert.Equal(t, settings{3, 2 * time.Second, ""}, *b.Get())
		before := b.Get()
		require.NoError(t, n.Config("team").Wait(t.Context(), n.Set("team", "limit", "4")))
		assert.Same(t, before, b.Get())
		unset(t, n, "app", "limit")
		assert.Equal(t, 4, b.Get().Limit)
		assert.EqualValues(t, 2, b.Revision())
		assert.Equal(t, 1, n.Stats().Bindings)

		require.Len(t, status(t, n, "company"), 1)
		require.NoError(t, b.Close())
		assert.Empty(t, status(t, n, "company"))
	})
}

func TestBindWithRefusesBadLayers(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	n, other := join(t, s, eventsOnly), join(t, s, eventsOnly)
	for _, shared := range [][]*rollcall.Config{{nil}, {n.Config("")}, {n.Config("app")}, {n.Config("a"), n.Config("a")}, {other.Config("a")}} {
		_, err := rollcall.BindWith[settings](t.Context(), n.Config("app"), rollcall.BindOptions{Shared: shared})
		assert.ErrorIs(t, err, rollcall.ErrInvalid)
	}
	assert.Empty(t, s.Keys())
}

func TestARejectionIsChargedToTheLayerThatCausedIt(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		app, common, b := n.Config("app"), n.Config("common"), bindOver[span](t, n, "", "common")
		assert.ErrorContains(t, errOf(checked(t, common, setting("min", "50"))), "min 50 is above max 10")
		bad := n.Set("common", "min", "50")
		require.ErrorIs(t, common.Wait(t.Context(), bad), rollcall.ErrRejected)
		assert.ErrorContains(t, b.Err(), `config "app": shared config "common": in Validate`)

		require.NoError(t, errOf(checked(t, app, setting("max", "20"))))
		require.NoError(t, app.Wait(t.Context(), n.Set("app", "max", "20")))
		assert.Equal(t, span{0, 20}, *b.Get())

		require.NoError(t, app.Wait(t.Context(), n.Set("app", "max", "60")))
		assert.Equal(t, span{50, 60}, *b.Get(), "which mends the other's")
		require.NoError(t, common.Wait(t.Context(), bad))

		require.ErrorIs(t, app.Wait(t.Context(), unset(t, n, "app", "max")), rollcall.ErrRejected)
		require.NoError(t, common.Wait(t.Context(), n.Set("common", "min", "55")))
		assert.Equal(t, span{55, 60}, *b.Get())
		assert.EqualValues(t, 2, n.Stats().RejectedRevisions)
	})
}

func TestWhatABindingAsksOfASharedConfig(t *testing.T) {
	type database struct {
		DSN   string `config:"dsn"`
		Conns int    `config:"conns" default:"1"`
	}
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		app, common := n.Config("app"), n.Config("common")
		n.Set("common", "dsn", "common")
		b := bindOver[database](t, n, "", "common")
		require.ErrorIs(t, common.Set(t.Context(), "conns", "many"), rollcall.ErrInvalid)
		unsetDSN := rollcall.Change{Delete: []string{"dsn"}}
		require.ErrorIs(t, errOf(checked(t, common, unsetDSN)), rollcall.ErrRejected, "only the process knows that it needs it")

		require.NoError(t, app.Wait(t.Context(), n.Set("app", "dsn", "own", "conns", "2")))
		assert.NoError(t, errOf(checked(t, common, unsetDSN)))
		assert.NoError(t, errOf(checked(t, app, unsetDSN)), "either may do without it")
		require.NoError(t, common.Wait(t.Context(), n.Set("common", "conns", "many")), "its type does not count for a key that it shadows")
		assert.Equal(t, database{"own", 2}, *b.Get())
		assert.ErrorIs(t, errOf(checked(t, app, rollcall.Change{Delete: []string{"conns"}})), rollcall.ErrRejected)
	})
}

func TestAKeyThatAStrongerConfigShadowsGetsAWarning(t *testing.T) {
	n := join(t, redistest.Mini(t), eventsOnly)
	bindOver[settings](t, n, "", "common")
	n.Set("app", "greeting", "own")
	verdicts, err := checked(t, n.Config("common"), setting("greeting", "shared", "limit", "20"))
	require.NoError(t, err)
	require.Len(t, verdicts, 1)
	assert.Equal(t, []string{`key "greeting" has no effect here: config "app" overrides it`}, verdicts[0].Warnings)
}

func TestACanaryOfASharedConfig(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		b := bindOver[settings](t, n, "", "common")
		n.Set("app", "greeting", "own")
		shared := startCanary(t, n.Config("common"), everyone, "limit", "20", "greeting", "shared")
		own := startCanary(t, n.Config("app"), everyone, "timeout", "1s")
		require.NoError(t, shared.Wait(t.Context()))
		assert.Equal(t, settings{20, time.Second, "own"}, *b.Get())
		require.NoError(t, errOf(shared.Promote(t.Context())))
		require.NoError(t, own.Abort(t.Context()))
		assert.Equal(t, settings{20, 2 * time.Second, "own"}, *b.Get())
	})
}

func TestASecretsKeyIsSecretInEveryLayer(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		bindOver[vault](t, n, "", "common")
		assert.True(t, n.Read("common").Entries["dsn"].Secret)

		b := bindOver[settings](t, n, "", "common")
		require.NoError(t, errOf(n.Config("common").Apply(t.Context(), rollcall.Change{Secrets: []string{"limit"}})))
		err := n.Config("app").Wait(t.Context(), force(t, n, "limit", "hunter2"))
		require.ErrorIs(t, err, rollcall.ErrRejected)
		assert.NotContains(t, fmt.Sprint(err, b.Err(), n.Log), "hunter2")
		redistest.Until(t, "the binding's own config has the mark", func() bool { return n.Read("app").Entries["limit"].Secret })
	})
}

func TestAMarkReachesOtherLayersWhileItsConfigIsRejected(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		n := join(t, s, eventsOnly)
		bindOver[settings](t, n, "", "common")
		n.Set("common", "greeting", "hunter2")
		require.ErrorIs(t, n.Config("app").Wait(t.Context(), force(t, n, "limit", "many")), rollcall.ErrRejected)
		require.NoError(t, errOf(n.Config("app").Apply(t.Context(), rollcall.Change{Secrets: []string{"greeting"}})))
		redistest.Until(t, "the shared config has the mark", func() bool { return n.Read("common").Entries["greeting"].Secret })
	})
}

func TestTheEnvironmentOverridesKeys(t *testing.T) {
	type orders struct {
		Port int `config:"port" default:"80"`
		DB   struct {
			URL   string `config:"url"`
			Conns int    `config:"max-conns,secret" default:"1"`
		} `config:"db"`
	}
	t.Setenv("ORDERS_DB_URL", "from the environment")
	t.Setenv("ORDERS_DB_MAX_CONNS", " 5\r\n")
	t.Setenv("ORDERS_SERVICE_HOST", "no key")
	n := join(t, redistest.Mini(t), eventsOnly)
	cfg, b := n.Config("app"), bindOver[orders](t, n, "ORDERS_")
	t.Setenv("ORDERS_DB_URL", "read once")
	verdicts, err := checked(t, cfg, setting("db.url", "stored"))
	require.NoError(t, err)
	assert.Equal(t, []string{`key "db.url" has no effect here: the environment variable ORDERS_DB_URL overrides it`}, verdicts[0].Warnings)
	n.Set("app", "db.url", "stored", "port", "81")
	assert.Equal(t, "{81 {from the environment 5}}", fmt.Sprint(*b.Get()))
	assert.Equal(t, "stored", testbed.Bind[orders](n, "app").Get().DB.URL, "not without a prefix")
	until(t, "the process lists them", func() bool {
		processes, err := n.Processes(t.Context())
		return err == nil && len(processes) == 1 && fmt.Sprint(processes[0].Overrides) == "map[app:[db.max-conns db.url]]"
	})

	t.Setenv("ORDERS_PORT", "tcp://10.0.0.1:80")
	t.Setenv("ORDERS_DB_MAX_CONNS", "hunter2")
	opts := rollcall.BindOptions{EnvPrefix: "ORDERS_"}
	_, err = rollcall.BindWith[orders](t.Context(), cfg, opts)
	assert.ErrorContains(t, err, `key "port", from the environment variable ORDERS_PORT: "tcp://10.0.0.1:80"`)
	assert.ErrorContains(t, err, "ORDERS_DB_MAX_CONNS")
	assert.NotContains(t, err.Error(), "hunter2")

	t.Setenv("ORDERS_MIN", "50")
	assert.ErrorContains(t, errOf(rollcall.BindWith[span](t.Context(), cfg, opts)), "with ORDERS_MIN from the environment")
	_, err = rollcall.BindWith[struct {
		A string `config:"db.url"`
		B string `config:"db_url"`
	}](t.Context(), cfg, opts)
	assert.ErrorContains(t, err, `ORDERS_DB_URL could mean key "db.url" or key "db_url"`)
}

func TestLayersStartFromTheStateDirAndAreWrittenBack(t *testing.T) {
	t.Setenv("LAYERED_GREETING", "from the environment")
	s, opts := redistest.Mini(t), steady
	opts.StateDir = t.TempDir()
	n := join(t, s, opts)
	n.Set("common", "timeout", "5s")
	n.Set("app", "limit", "20")
	bindOver[settings](t, n, "LAYERED_", "common")
	require.NoError(t, n.Close())
	s.Do("FLUSHALL")

	n = join(t, s, opts)
	n.Link.Cut()
	b := bindOver[settings](t, n, "", "common")
	assert.Equal(t, settings{20, 5 * time.Second, "hello"}, *b.Get(), "an override is not saved")
	n.Link.Restore()
	operator := join(t, s, steady)
	until(t, "both are back", func() bool {
		return operator.Read("common").Entries["timeout"].Value == "5s" && operator.Read("app").Entries["limit"].Value == "20" &&
			len(status(t, operator, "common")) == 1
	})
	assert.ErrorIs(t, errOf(checked(t, operator.Config("app"), setting("limit", "-1"))), rollcall.ErrRejected)
}

func TestBindStartsOnSavedValuesIfItRejectsTheCurrentRevision(t *testing.T) {
	for _, bad := range []string{"app", "common"} {
		t.Run(bad, func(t *testing.T) {
			each(t, func(t *testing.T, s *server) {
				opts := steady
				opts.StateDir = t.TempDir()
				operator, n := join(t, s, steady), join(t, s, opts)
				good := map[string]string{"app": "common", "common": "app"}[bad]
				operator.Set(bad, "limit", "20")
				bindOver[settings](t, n, "", "common")
				require.NoError(t, n.Close())
				rejected, taken := operator.Set(bad, "limit", "-1"), operator.Set(good, "greeting", "hi")

				n = join(t, s, opts)
				b := bindOver[settings](t, n, "", "common")
				assert.Equal(t, settings{20, 2 * time.Second, "hi"}, *b.Get())
				assert.ErrorIs(t, b.Err(), errNegative)
				assert.Equal(t, 1, n.Log.Count("rejected a revision"))
				assert.ErrorIs(t, operator.Config(bad).Wait(t.Context(), rejected), rollcall.ErrRejected)
				assert.NoError(t, operator.Config(good).Wait(t.Context(), taken))
				assert.EqualValues(t, 1, status(t, operator, bad)[0].Revision)

				require.NoError(t, operator.Config(bad).Wait(t.Context(), operator.Set(bad, "limit", "30")))
				assert.NoError(t, b.Err())
			})
		})
	}
}

func TestAnErrorNamesTheSharedConfigThatHasTheValue(t *testing.T) {
	t.Parallel()
	n := join(t, redistest.Mini(t), eventsOnly)
	n.Set("team", "timeout", "banana")
	n.Set("company", "min", "50")
	opts := rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("team"), n.Config("company")}}
	assert.ErrorContains(t, errOf(rollcall.BindWith[settings](t.Context(), n.Config("a"), opts)), `key "timeout", from shared config "team": "banana"`)
	assert.ErrorContains(t, errOf(rollcall.BindWith[span](t.Context(), n.Config("b"), opts)), `in Validate, with min from shared config "company": min 50`)
}
