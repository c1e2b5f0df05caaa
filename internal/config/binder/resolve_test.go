package binder

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config/model"
)

type span struct {
	Min int `config:"min" default:"0"`
	Max int `config:"max" default:"10"`
}

func (s *span) Validate() error {
	if s.Min > s.Max {
		return errors.New("min is above max")
	}
	return nil
}

// changeOf reads "key=value key=value".
func changeOf(pairs string) *model.Change {
	change := &model.Change{Set: map[string]string{}}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		change.Set[key] = value
	}
	return change
}

func lookupOf(pairs string) model.Lookup { return changeOf(pairs).Over(new(model.Config).Lookup) }

// has is a layer with nothing to fall back on, and moves one that has just changed.
func has(pairs string) offer      { return offer{newest: lookupOf(pairs)} }
func moves(from, to string) offer { return offer{newest: lookupOf(to), fallback: lookupOf(from)} }

func (o offer) trying(canary string) offer {
	o.canary = changeOf(canary)
	return o
}

func (a outcome) String() string {
	var words []string
	if a.refusal != nil {
		words = append(words, "refused")
	}
	if a.canaryRefusal != nil {
		words = append(words, "canary refused")
	}
	if a.canaryOnOld {
		words = append(words, "canary on old")
	}
	return strings.Join(words, ", ")
}

func TestResolvingLayers(t *testing.T) {
	d, err := newDecoder(Spec{Struct: reflect.TypeFor[span](), Configs: []string{"own", "shared"}}, nil)
	require.NoError(t, err)
	for name, c := range map[string]struct {
		own, shared               offer
		want                      *span // nil for no valid struct
		ownOutcome, sharedOutcome string
	}{
		"defaults":                              {has(""), has(""), &span{0, 10}, "", ""},
		"the stronger layer wins":               {has("min=1"), has("min=2 max=3"), &span{1, 3}, "", ""},
		"a shadowed value is not parsed":        {has("min=1"), moves("", "min=x"), &span{1, 10}, "", ""},
		"nothing to fall back on":               {has(""), has("min=x"), nil, "", ""},
		"a bad revision is taken in no part":    {moves("min=1", "min=2 max=x"), has(""), &span{1, 10}, "refused", ""},
		"unsetting uncovers a bad value":        {moves("min=1", ""), has("min=x"), &span{1, 10}, "refused", ""},
		"a bad layer does not hold up another":  {moves("", "max=20"), moves("", "min=x"), &span{0, 20}, "", "refused"},
		"one layer mends another":               {moves("", "max=60"), moves("", "min=50"), &span{50, 60}, "", ""},
		"of two at odds the stronger is taken":  {moves("", "max=4"), moves("", "min=5"), &span{0, 4}, "", "refused"},
		"both are bad":                          {moves("max=5", "max=x"), moves("min=1", "min=x"), &span{1, 5}, "refused", "refused"},
		"a canary lies over its layer":          {has("min=1 max=5").trying("max=6"), has(""), &span{1, 6}, "", ""},
		"a shared canary stays shadowed":        {has("min=1"), has("").trying("min=2 max=3"), &span{1, 3}, "", ""},
		"a bad canary leaves the stable values": {has("min=1").trying("max=0"), has(""), &span{1, 10}, "canary refused", ""},
		"a canary mends a refused revision":     {moves("", "min=50").trying("max=60"), has(""), &span{50, 60}, "refused", ""},
		"a canary over the last good revision":  {moves("min=1", "min=x").trying("max=6"), has(""), &span{1, 6}, "refused, canary on old", ""},
		"two canaries at odds":                  {has("").trying("max=4"), has("").trying("min=5"), &span{0, 4}, "", "canary refused"},
	} {
		r := d.resolve([]offer{c.own, c.shared}, d.secretsOf(nil), nil)
		got, _ := r.effective.value.(*span)
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, []string{c.ownOutcome, c.sharedOutcome}, []string{r.outcomes[0].String(), r.outcomes[1].String()}, name)
	}
}
