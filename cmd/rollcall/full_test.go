package main

import (
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestAWriteThatFreesMemoryGetsThroughAFullRedis(t *testing.T) {
	onEach(t, func(t *testing.T, sh shell, s *redistest.Server) {
		n := testbed.Join(t, s, testbed.Steady)
		n.Set("app", "table", strings.Repeat("large ", 1000), "limit", "20")
		binding := testbed.Bind[podSettings](n, "app")
		if s.Mini == nil {
			s.Do("CONFIG", "SET", "maxmemory", "1")
		} else { // as Redis 8.8 answers
			s.Mini.Server().SetPreHook(func(c *server.Peer, command string, _ ...string) bool {
				if command == "SUBSCRIBE" {
					c.WriteError("OOM command not allowed when used memory > 'maxmemory'.")
				}
				return command == "SUBSCRIBE"
			})
		}

		sh.fails(exitFailure, "OOM", "config", "set", "app", "limit=2000")
		sh.fails(exitFailure, "not a whole number", "config", "set", "app", "limit=x", "table=")
		shrunk := sh.run("config", "set", "app", "table=small", "--wait")
		assert.Zero(t, shrunk.code, shrunk.stderr)
		assert.Equal(t, podSettings{Limit: 20, Table: "small"}, *binding.Get())
		if s.Mini != nil {
			assert.Contains(t, shrunk.stderr, "nobody has checked this change")
		}
	})
}
