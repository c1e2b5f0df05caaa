package dnsserver

import (
	"testing"

	"github.com/miekg/dns"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestAnswersFollowASplitAndLeaveOutLanes(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	old := n.Must(rollcall.Instance{Service: "pay", Addr: "10.0.0.1:80"})
	n.Must(rollcall.Instance{Service: "pay", Addr: "10.0.0.2:80", Metadata: map[string]string{"version": "v2"}})
	n.Must(rollcall.Instance{Service: "pay", Addr: "10.0.0.3:80", Lane: "ann"})
	n.Set(rollcall.RoutesConfig, "pay.lanes", "on", "pay.split", "version=v2 5%")
	s := serve(t, n)
	s.gives("pay.rollcall.", dns.TypeSRV, "0 2560 80 0a000002.addr.rollcall., 0 48640 80 0a000001.addr.rollcall.")

	n.Set(rollcall.RoutesConfig, "pay.split", "version=v2 0%")
	s.gives("pay.rollcall.", dns.TypeA, "10.0.0.1")
	_ = old.Unregister()
	s.gives("pay.rollcall.", dns.TypeA, "10.0.0.2")
}
