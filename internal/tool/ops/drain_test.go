package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLossOfDraining(t *testing.T) {
	well, other := Instance{ID: "well"}, Instance{ID: "other"}
	sick, alsoSick := Instance{ID: "sick", Aside: []Complaint{{}}}, Instance{ID: "also sick", Aside: []Complaint{{}}}
	draining := Instance{ID: "draining", Draining: true}
	for name, c := range map[string]struct {
		instances []Instance
		ids       []string
		want      Loss
	}{
		"one of two":               {[]Instance{well, other}, []string{"well"}, NoLoss},
		"both":                     {[]Instance{well, other}, []string{"well", "other"}, LastServing},
		"the other is draining":    {[]Instance{well, draining}, []string{"well"}, LastServing},
		"the other is set aside":   {[]Instance{well, sick}, []string{"well"}, LastHealthy},
		"a sick one of two":        {[]Instance{sick, alsoSick}, []string{"sick"}, NoLoss},
		"the only one, if sick":    {[]Instance{sick}, []string{"sick"}, LastServing},
		"one that is draining now": {[]Instance{draining}, []string{"draining"}, NoLoss},
	} {
		assert.Equal(t, c.want, LossOfDraining(c.instances, c.ids), name)
	}
}
