package rollcall_test

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/store"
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

func TestEveryFieldThatAnOwnerSetsIsStored(t *testing.T) {
	inHeader := map[string]bool{"Service": true, "ID": true, "Started": true, "_": true}
	for field := range reflect.TypeFor[rollcall.Instance]().Fields() {
		stored, _ := reflect.TypeFor[store.Body]().FieldByName(field.Name)
		assert.True(t, inHeader[field.Name] || stored.Type == field.Type, "store.Body lacks %s %v", field.Name, field.Type)
	}
}

func TestAnInstanceIsPaddedForPicksSpeed(t *testing.T) {
	if reflect.TypeFor[uintptr]().Size() != 8 {
		t.Skip("the padding is for 64-bit machines")
	}
	assert.Zero(t, reflect.TypeFor[rollcall.Instance]().Size()%16, "add or remove the blank field")
}
