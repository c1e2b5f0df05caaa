package copies

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/link"
)

// A watch calls Redis when it is told of a change. That must not hold up a binding that was there first.
func TestReadersAreToldInTheOrderInWhichTheyAttached(t *testing.T) {
	local := &localCopy{set: &Set{link: new(link.Link)}}
	var attached, told []int
	for i := range 20 {
		attached = append(attached, i)
		(&Handle{local: local}).Attach(func() { told = append(told, i) })
	}
	local.show(shown{state: new(model.Config)})
	assert.Equal(t, attached, told)
}
