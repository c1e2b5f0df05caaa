package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestGetShowsTheValueThatASharedConfigGives(t *testing.T) {
	type database struct {
		Host     string `config:"db.host" default:"localhost"`
		Password string `config:"db.password,secret"`
	}
	each(t, func(t *testing.T, sh shell, n *testbed.Node) {
		n.Set("company", "db.host", "db.company", "db.password", "hunter2")
		n.Set("team", "db.host", "db.team")
		b, err := rollcall.BindWith[database](t.Context(), n.Config("orders"), rollcall.BindOptions{Shared: []*rollcall.Config{n.Config("team"), n.Config("company")}})
		require.NoError(t, err)
		require.NoError(t, b.Close(), "it holds for a job that has exited too")

		assert.Equal(t, result{0, "db.team\n", "from shared config \"team\"\n"}, sh.run("config", "get", "orders", "db.host"))
		assert.JSONEq(t, `{"value":"localhost","default":"localhost","type":"string","set":false,"secret":false,"revision":0,
			"inherited":{"config":"team","value":"db.team","revision":1,"secret":false}}`, sh.ok("config", "get", "orders", "db.host", "--json"))
		table := sh.ok("config", "get", "orders")
		assert.Regexp(t, `db.host +db.team +shared config team`, table)
		assert.Regexp(t, `db.password +<masked secret> +shared config company`, table)
		assert.NotContains(t, sh.ok("config", "get", "orders", "--json"), "hunter2")

		n.Set("orders", "db.host", "db.orders")
		assert.Equal(t, result{0, "db.orders\n", ""}, sh.run("config", "get", "orders", "db.host"))
	})
}
