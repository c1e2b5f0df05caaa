package rollcall_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall"
)

func TestTheAdvertisedAddressIsReachable(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		route, interfaces string
		only4             bool
		want              string
	}{
		{"10.0.0.7", "172.17.0.1 10.0.0.7", false, "10.0.0.7"},
		{"fd00::7", "172.17.0.1 fd00::7", false, "fd00::7"},
		{"fd00::7", "fd00::7 10.0.0.7", true, "10.0.0.7"},
		{"127.0.0.1", "fe80::1 169.254.0.9 fd00::7 10.0.0.7", false, "10.0.0.7"},
		{"::1", "fe80::1 fd00::7", false, "fd00::7"},
		{"::1", "fe80::1", false, "::1"},
		{"::1", "", true, "127.0.0.1"},
		{"a Unix socket", "10.0.0.7", false, "10.0.0.7"},
	} {
		route, _ := netip.ParseAddr(c.route)
		var interfaces []netip.Addr
		for addr := range strings.FieldsSeq(c.interfaces) {
			interfaces = append(interfaces, netip.MustParseAddr(addr))
		}
		assert.Equal(t, c.want, rollcall.Advertised(route, interfaces, c.only4).String(), "%+v", c)
	}
}
