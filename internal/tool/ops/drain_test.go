package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/call/route"
)

func TestLossOfDraining(t *testing.T) {
	well, other := Instance{ID: "well"}, Instance{ID: "other"}
	sick, alsoSick := Instance{ID: "sick", Aside: []Complaint{{}}}, Instance{ID: "also sick", Aside: []Complaint{{}}}
	draining := Instance{ID: "draining", Draining: true}
	withdrawn := Instance{ID: "withdrawn", Metadata: map[string]string{"version": "v2"}}
	split := route.Split{{Match: route.Selector{"version": "v2"}, Share: 0}}
	for name, c := range map[string]struct {
		instances []Instance
		ids       []string
		want      Loss
		remaining string
	}{
		"one of two":               {[]Instance{well, other}, []string{"well"}, NoLoss, "other"},
		"one of three":             {[]Instance{well, other, sick}, []string{"well"}, NoLoss, "other"},
		"both":                     {[]Instance{well, other}, []string{"well", "other"}, LastServing, ""},
		"the other is draining":    {[]Instance{well, draining}, []string{"well"}, LastServing, ""},
		"the other is set aside":   {[]Instance{well, sick}, []string{"well"}, LastHealthy, "sick"},
		"the other is at 0%":       {[]Instance{well, withdrawn, sick}, []string{"well"}, LastWithShare, "withdrawn"},
		"the one at 0%":            {[]Instance{well, withdrawn}, []string{"withdrawn"}, NoLoss, "well"},
		"a sick one of two":        {[]Instance{sick, alsoSick}, []string{"sick"}, NoLoss, "also sick"},
		"the only one, if sick":    {[]Instance{sick}, []string{"sick"}, LastServing, ""},
		"one that is draining now": {[]Instance{draining}, []string{"draining"}, NoLoss, ""},
	} {
		loss, remaining := LossOfDraining(c.instances, split, c.ids)
		assert.Equal(t, c.want, loss, name)
		assert.Equal(t, c.remaining, remaining, name)
	}
}
