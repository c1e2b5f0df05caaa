package proof

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATargetSurvivesItsHeader(t *testing.T) {
	for value, target := range map[string]Target{
		"default pay 10.0.0.1:80 1700000000000":       {"default", "pay", "10.0.0.1:80", 1700000000000, false},
		"default pay %5B::1%5D:80 7 probe":            {"default", "pay", "[::1]:80", 7, true},
		"my%20shop z%C3%A4hler%0D%0AX:%25 host:80 -1": {"my shop", "zähler\r\nX:%", "host:80", -1, false},
	} {
		assert.Equal(t, value, target.String())
		for _, value := range []string{value, value + " later-field"} {
			parsed, ok := ParseTarget(value)
			assert.True(t, ok, value)
			assert.Equal(t, target, parsed)
		}
	}
	for _, malformed := range []string{"", "default pay", "default pay host:80 soon", "%zz pay host:80 1"} {
		_, ok := ParseTarget(malformed)
		assert.False(t, ok, malformed)
	}
}
