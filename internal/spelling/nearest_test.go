package spelling

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNearest(t *testing.T) {
	long := strings.Repeat("x", 256)
	for typed, want := range map[string]string{"timeuot": "timeout", "TIMEOUT": "timeout", "url": "db.url", "colour": "", long: ""} {
		assert.Equal(t, want, Nearest(typed, []string{"db.url", "limit", "timeout", long[1:]}), typed)
	}
}
