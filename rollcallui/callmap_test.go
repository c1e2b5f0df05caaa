package rollcallui

import (
	"fmt"
	"image"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

func TestAnyMapHasEveryArrowAndNoBoxOnAnother(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		calls := map[call]tone{}
		for range 1 + random.IntN(30) { // with cycles
			from := random.IntN(12)
			calls[call{fmt.Sprint(from), fmt.Sprint((from + 1 + random.IntN(11)) % 12)}] = good
		}
		rows := map[string]*serviceRow{}
		for c := range calls {
			rows[c.To] = &serviceRow{Service: ops.Service{Name: strings.Repeat("界", random.IntN(30))}}
		}
		m := drawMap(calls, rows)
		require.Len(t, m.Arrows, len(calls))
		var taken []image.Rectangle
		for _, b := range m.Boxes {
			place := image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height())
			require.True(t, place.In(image.Rect(0, 0, m.Width, m.Height)), calls)
			for _, other := range taken {
				require.False(t, place.Overlaps(other), calls)
			}
			taken = append(taken, place)
		}
	}
}

func TestCallersStandToTheLeft(t *testing.T) {
	columns := columnsOf([]call{{"gateway", "orders"}, {"gateway", "pay"}, {"orders", "pay"}, {"pay", "orders"}})
	assert.Equal(t, []int{0, 1, 2}, []int{columns["gateway"], columns["orders"], columns["pay"]})
}
