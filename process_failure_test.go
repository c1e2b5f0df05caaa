package rollcall_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFailureToListTheProcessIsLoggedOnceWithItsCause(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		const key = "rollcall:{default}:processes"
		s.Do("SET", key, "another program's")
		n := join(t, s, steady)
		n.Add("pay", "a")
		n.Logs("cannot list this process")
		n.Exchanges(10)
		s.Do("DEL", key)
		n.Logs("this process is listed again")
		assert.Equal(t, 1, n.Log.Count("level=WARN"))
		assert.Equal(t, 1, n.Log.Count("WRONGTYPE"))
	})
}
