package route_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/call/route"
)

func TestSettingsAreTakenAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct{ setting, typed, want string }{
		{"lanes", "On", "on"},
		{"lanes", "true", "on"},
		{"lanes", "False", "off"},
		{"split", "version=v2 5%", "version=v2 5%"},
		{"split", " version = v2   5 %\r\n", "version=v2 5%"},
		{"split", "version=v2\u00a05\u202f%", "version=v2 5%"},
		{"split", "version=v2: 0.29%", "version=v2 0.29%"},
		{"split", `5% version="v2"`, "version=v2 5%"},
		{"split", "version=2 5%,version=3 .5%,", "version=2 5%, version=3 0.5%"},
		{"split", "version=v2 5%\r\nversion=v3 0%", "version=v2 5%, version=v3 0%"},
		{"split", `["version=v2 5%", "version=v3 95%"]`, "version=v2 5%, version=v3 95%"},
		{"split", "zone=a version=v2 1%; version=v2 9%", "version=v2 zone=a 1%, version=v2 9%"},
		{"split", "OFF", "off"},
		{"near", " topology.kubernetes.io/zone ", "topology.kubernetes.io/zone"},
		{"balancer", "Least-Latency", "least-latency"},
		{"balancer", "LeastLoad", "least-load"},
		{"balancer", "ROUND_ROBIN", "round-robin"},
		{"balancer", "consistent hash", "consistent-hash"},
		{"timeout", "2 S", "2s"},
		{"try-timeout", "0.3s", "300ms"},
		{"retries", " 2", "2"},
		{"retries", "none", "off"},
		{"hedge", "Auto", "auto"},
		{"hedge", "20 ms", "20ms"},
	} {
		got, err := route.Canonical("pay.v1.Pay."+c.setting, c.typed)
		require.NoError(t, err, "%+v", c)
		assert.Equal(t, c.want, got, "%+v", c)
	}
}

func TestAMistakeIsRefusedWithItsCause(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"timeout", "2s", "SERVICE.SETTING"},
		{"pay.timout", "2s", `did you mean "timeout"?`},
		{"pay.retrys", "1", `did you mean "retries"?`},
		{"pay.retry", "1", `did you mean "retries"?`},
		{"pay.hedge", "p95", "write auto"},
		{"pay.colour", "red", "there are lanes, split, near"},
		{"pay.Try_Timeout", "2s", `write it as "pay.try-timeout"`},
		{"pay .timeout", "2s", `write it as "pay.timeout"`},
		{"pay*.timeout", "2s", "cannot be part of a name"},
		{"*.split", "version=v2 5%", "for one service"},
		{"pay.split.version=v2", "5%", "a split is one value"},
		{"pay.lanes", "ann", "neither on nor off"},
		{"pay.near", "zone=a", "the name alone"},
		{"pay.near", "on", "the name alone"},
		{"pay.balancer", "least-latancy", `did you mean "least-latency"?`},
		{"pay.timeout", "", "write off"},
		{"pay.timeout", "30", "write 30s or 30ms"},
		{"pay.timeout", "0", "for none, write off"},
		{"pay.timeout", "-1s", "less than 1ms"},
		{"pay.timeout", "soon", "not a duration"},
		{"pay.retries", "3", "three times at most"},
		{"pay.hedge", "on", "write auto"},
		{"pay.split", "version=v2", "has no share"},
		{"pay.split", "version=v2 5", "has no share"},
		{"pay.split", "version=v25%", "has no share"},
		{"pay.split", "5%", "no instances are named"},
		{"pay.split", "v2 5%", "not KEY=VALUE"},
		{"pay.split", "version!=v2 5%", "not KEY=VALUE"},
		{"pay.split", "version=v\x1b2 5%", "not KEY=VALUE"},
		{"pay.split", "version=v2 0,5%", "decimal point"},
		{"pay.split", "version=v2 0.001%", "steps of 0.01%"},
		{"pay.split", "version=v2 -5%", "from 0% to 100%"},
		{"pay.split", "version=v2 5% version=v3 5%", "put a comma"},
		{"pay.split", "version=v2 version=v3 5%", "twice"},
		{"pay.split", "version=v2 60%, version=v3 40.5%", "add up to 100.5%"},
		{"pay.split", "version=v2 5%, version=v2 zone=a 5%", "would get no instance"},
		{"pay.split", ",", "no entry"},
		{"pay.split", strings.Repeat("a=b 1%,", 17), "the limit is 16"},
		{"pay.split", strings.Repeat("a", 1<<20), "the limit is 4 KiB"},
	} {
		assert.ErrorContains(t, route.Check(c.key, c.value), c.want, c.key)
	}
}

func FuzzTheUsualSpellingReadsBackTheSame(f *testing.F) {
	for i, value := range []string{"on", "a=b c='d' 5 %, e=f: 1.5%", "zone", "Random", "1m30s", "2 s", "1", "auto"} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, setting uint8, typed string) {
		key := route.Key("pay", route.Names[int(setting)%len(route.Names)])
		if usual, err := route.Canonical(key, typed); err == nil {
			again, err := route.Canonical(key, usual)
			require.NoError(t, err)
			assert.Equal(t, usual, again)
		}
	})
}

func TestAServicesOwnSettingOverridesTheDefault(t *testing.T) {
	table := new(route.Table).Next(map[string]string{
		"*.timeout": "2s", "*.retries": "1", "*.hedge": "auto", "pay.v1.Pay.retries": "2", "pay.v1.Pay.hedge": "off", "pay.v1.Pay.mirror": "5%",
	})
	assert.Empty(t, table.Problems, "a setting of a later release is no problem")
	pay, other := table.For("pay.v1.Pay"), table.For("other")
	assert.Equal(t, &route.Route{Timeout: 2 * time.Second, Retries: 2, Settings: []route.Setting{
		{Name: "timeout", Value: "2s", Default: true}, {Name: "retries", Value: "2"}, {Name: "hedge", Value: "off"},
	}}, pay)
	assert.True(t, pay.Own(route.NameRetries))
	assert.False(t, other.Own(route.NameRetries))
	assert.True(t, other.HedgeAuto)
	assert.Same(t, route.None, new(route.Table).For("pay"))
}

func TestABadValueKeepsThatSettingsLastGoodOne(t *testing.T) {
	good := new(route.Table).Next(map[string]string{"pay.timeout": "2s", "pay.retries": "1", "cart.retries": "1"})
	stored := map[string]string{"pay.timeout": "banana", "pay.retries": "2", "pay.hedge": "x", "cart.retries": " 1"}
	bad := good.Next(stored).Next(stored)
	assert.Equal(t, []route.Setting{{Name: "timeout", Value: "2s"}, {Name: "retries", Value: "2"}}, bad.For("pay").Settings)
	assert.Len(t, bad.Problems, 2)
	assert.Same(t, good.For("cart"), bad.For("cart"))
	assert.Same(t, route.None, bad.Next(nil).For("pay"))
}

func BenchmarkAChangeAmongAThousandSplits(b *testing.B) {
	stored := map[string]string{}
	for i := range 1000 {
		stored[route.Key(fmt.Sprint(i), route.NameSplit)] = "version=v2 5%"
	}
	table := new(route.Table).Next(stored)
	stored["0.split"] = "version=v2 10%"
	for b.Loop() {
		table.Next(stored)
	}
}
