package redistest

import (
	"crypto/sha1"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Clock makes a server's time differ from the machine's, for the scripts that
// reach it through a [Proxy]. It rewrites their calls of TIME.
type Clock struct {
	Ahead time.Duration // negative for behind

	digests sync.Map // from a script's to that of its rewritten form
}

const shiftedTime = `(function()
  local t = redis.call('TIME')
  local micros = tonumber(t[2]) + %d
  local seconds = math.floor(micros / 1000000)
  return {string.format('%%d', tonumber(t[1]) + seconds), string.format('%%d', micros - seconds * 1000000)}
end)()`

// shift returns the text of a command as the server should get it.
func (c *Clock) shift(f Frame) string {
	if !f.IsScript("") {
		return f.Text
	}
	lines := strings.SplitN(f.Text, "\r\n", 5) // count, length, command, length, the rest
	length, _ := strconv.Atoi(lines[3][1:])
	script, rest := lines[4][:length], lines[4][length:]
	if f.Is("eval") {
		shifted := strings.ReplaceAll(script, "redis.call('TIME')", fmt.Sprintf(shiftedTime, c.Ahead.Microseconds()))
		c.digests.Store(digest(script), digest(shifted))
		script = shifted
	} else if shifted, known := c.digests.Load(script); known {
		script = shifted.(string)
	} else {
		script = digest("") // NOSCRIPT, so that the client sends the text
	}
	return fmt.Sprintf("%s\r\n$%d\r\n%s%s", strings.Join(lines[:3], "\r\n"), len(script), script, rest)
}

func digest(script string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(script))) }
