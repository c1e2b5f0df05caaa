package saved

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileGoesOnlyWhenItsNameStaysGone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name  string
		gone  []bool // at each pass
		stays bool
	}{
		{"once", []bool{true}, true},
		{"now and then", []bool{true, false, true}, true},
		{"twice in a row", []bool{true, true}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := t.TempDir()
			earlier, _ := open(path)
			earlier.Save(pay, text("list"))
			(&Pruner{Dir: earlier}).Close()
			finish(earlier)
			require.NoError(t, os.Chtimes(earlier.pathOf(pay), time.Time{}, time.Now().Add(-time.Hour)))

			d, _ := open(path)
			p := Pruner{Dir: d, Period: time.Minute, InUse: func(Key) bool { return false }}
			for _, gone := range c.gone {
				p.Gone = map[string]func([]Key) []Key{pay.Kind: func(unused []Key) []Key {
					if gone {
						return unused
					}
					return nil
				}}
				p.prune()
			}
			finish(d)
			_, stays := d.Read(pay)
			assert.Equal(t, c.stays, stays)
		})
	}
}
