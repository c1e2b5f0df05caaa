package rollcallui_test

import (
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2/server"
	"github.com/stretchr/testify/assert"
)

func TestAConfigCanBeShrunkWhileAFullRedisRefusesSubscriptions(t *testing.T) {
	s := newSite(t)
	s.console.Set("shop", "note", strings.Repeat("large ", 1000))
	s.bind("web-1")
	s.redis.Mini.Server().SetPreHook(func(c *server.Peer, command string, _ ...string) bool {
		if command == "SUBSCRIBE" { // as Redis 8.8 answers
			c.WriteError("OOM command not allowed when used memory > 'maxmemory'.")
		}
		return command == "SUBSCRIBE"
	})

	draft := []string{"config", "shop", "key", "note", "value:note", "small"}
	assert.Contains(t, s.post("/change", draft...).field("review"), "No running process has judged this change")
	s.change("write", s.reviewed(draft))
	assert.Equal(t, "small", s.read("shop").Entries["note"].Value)
}
