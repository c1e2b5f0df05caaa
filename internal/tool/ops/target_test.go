package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall"
)

func TestTargetsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"10%": "10%", " 10 % ": "10%", "zone = b": "zone=b", "50%, zone=b,app=x=y": "app=x=y,zone=b,50%",
	} {
		target, err := ParseTarget(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, target.String())
	}
	for _, text := range []string{"", "10", "0%", "101%", "0.5%", "1%,25%", "zone=", "=b", "zone=a,zone=b", "zone=a,b"} {
		_, err := ParseTarget(text)
		assert.ErrorIs(t, err, rollcall.ErrInvalid, text)
	}
}

func TestATargetCoversThoseThatItOnlyAddsTo(t *testing.T) {
	for _, c := range []struct {
		old, next string
		covers    bool
	}{
		{"10%", "50%", true}, {"50%", "50%", true}, {"zone=b,10%", "zone=b", true}, {"zone=b", "100%", true},
		{"50%", "10%", false}, {"zone=b", "zone=b,50%", false}, {"zone=b", "zone=a", false}, {"10%", "zone=b", false},
	} {
		old, _ := ParseTarget(c.old)
		next, _ := ParseTarget(c.next)
		assert.Equal(t, c.covers, next.Covers(old), "%s to %s", c.old, c.next)
	}
}
