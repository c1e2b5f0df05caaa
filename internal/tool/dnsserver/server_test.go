package dnsserver

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A stub asks one server.
type stub struct {
	t    *testing.T
	addr string
}

func serve(t *testing.T, registry Registry) stub {
	s, err := Listen("127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.Serve(ctx, registry) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-ended)
	})
	return stub{t, s.Addr().String()}
}

func (s stub) exchange(network string, query *dns.Msg) *dns.Msg {
	reply, _, err := (&dns.Client{Net: network, Timeout: redistest.Patience}).Exchange(query, s.addr)
	require.NoError(s.t, err)
	return reply
}

// ask returns the records' data, sorted, or else the response code.
func (s stub) ask(name string, kind uint16) string {
	reply := s.exchange("udp", new(dns.Msg).SetQuestion(name, kind))
	var data []string
	for _, rr := range reply.Answer {
		assert.Equal(s.t, reply.Question[0].Name, rr.Header().Name)
		assert.EqualValues(s.t, 1, rr.Header().Ttl)
		data = append(data, strings.TrimPrefix(rr.String(), rr.Header().String()))
	}
	if len(data) == 0 {
		return dns.RcodeToString[reply.Rcode]
	}
	slices.Sort(data)
	return strings.Join(data, ", ")
}

func (s stub) gives(name string, kind uint16, want string) {
	s.t.Helper()
	redistest.Until(s.t, name+" is "+want, func() bool { return s.ask(name, kind) == want })
}

func TestInstancesThatAreNotDraining(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	first := n.Must(rollcall.Instance{Service: "pay", Addr: "10.0.0.7:80"})
	for _, inst := range []rollcall.Instance{
		{Addr: "10.0.0.7:81", Weight: 50}, {Addr: "10.0.0.7:81", ID: "again"}, {Addr: "[fd00::7]:80", Weight: 1}, {Addr: "db.internal:5432"},
		{Addr: "10.0.0.8:80", Draining: true}, {Addr: "a..b:80"}, {Addr: strings.Repeat("x", 64) + ":80"}, {Addr: "[fe80::1%eth0]:80"},
	} {
		inst.Service = "pay"
		n.Must(inst)
	}
	s := serve(t, n)
	s.gives("pay.rollcall.", dns.TypeA, "10.0.0.7")
	assert.Equal(t, "fd00::7", s.ask("pay.rollcall.", dns.TypeAAAA))
	const others = "0 12800 81 0a000007.addr.rollcall., 0 256 80 fd000000000000000000000000000007.addr.rollcall., 0 25600 5432 db.internal."
	for _, name := range []string{"pay.rollcall.", "_pay._tcp.rollcall.", "_PaY._UDP.RollCall."} {
		assert.Equal(t, others+", 0 25600 80 0a000007.addr.rollcall.", s.ask(name, dns.TypeSRV))
	}
	assert.Len(t, s.exchange("tcp", new(dns.Msg).SetQuestion("pay.rollcall.", dns.TypeSRV)).Extra, 2)
	assert.Equal(t, "10.0.0.7", s.ask("0A000007.addr.rollcall.", dns.TypeA))
	assert.Equal(t, "fd00::7", s.ask("fd000000000000000000000000000007.addr.rollcall.", dns.TypeAAAA))

	require.NoError(t, first.Unregister())
	s.gives("pay.rollcall.", dns.TypeSRV, others)

	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.addr)
	}}
	_, targets, err := resolver.LookupSRV(t.Context(), "pay", "tcp", "rollcall.")
	require.NoError(t, err)
	assert.Len(t, targets, 3)
}

func TestNames(t *testing.T) {
	t.Parallel()
	n := testbed.Join(t, redistest.Mini(t), testbed.Steady)
	s := serve(t, n)
	s.gives("mixed.rollcall.", dns.TypeA, "NXDOMAIN")
	var last *rollcall.Registration
	for i, name := range []string{"MixeD", "TWIN", "twin", "pay.v1", "支付", `a b\c`} {
		last = n.Must(rollcall.Instance{Service: name, Addr: fmt.Sprintf("10.0.0.%d:80", i+1)})
	}
	n.Must(rollcall.Instance{Service: "local", Addr: "localhost:80"})
	n.Must(rollcall.Instance{Service: "drained", Addr: "10.0.0.9:80", Draining: true})
	for name, want := range map[string]string{
		"mIXEd.ROLLCALL.": "10.0.0.1", "TWIN.rollcall.": "10.0.0.3", "pay.v1.rollcall.": "10.0.0.4", "支付.rollcall.": "10.0.0.5",
		`a\ b\\c.rollcall.`: "10.0.0.6", "local.rollcall.": "127.0.0.1",
		"drained.rollcall.": "NOERROR", "v1.rollcall.": "NOERROR", "v1._tcp.rollcall.": "NOERROR", "_tcp.rollcall.": "NOERROR", "rollcall.": "NOERROR",
		"other.rollcall.": "NXDOMAIN", "_drained._tcp.rollcall.": "NXDOMAIN", "0a.addr.rollcall.": "NXDOMAIN",
		"example.com.": "REFUSED", `twin\.rollcall.`: "REFUSED", ".": "REFUSED",
	} {
		s.gives(name, dns.TypeA, want)
	}
	// No answer above needed TWIN, which twin hides.
	redistest.Until(t, "every service is followed", func() bool { return n.Stats().Services >= 8 })
	assert.Equal(t, 8, n.Stats().Services, "a query makes it follow nothing")
	assert.Equal(t, "NOERROR", s.ask("twin.rollcall.", dns.TypeTXT))
	assert.EqualValues(t, 1, s.exchange("udp", new(dns.Msg).SetQuestion("other.rollcall.", dns.TypeA)).Ns[0].(*dns.SOA).Minttl)

	require.NoError(t, last.Unregister())
	s.gives(`a\ b\\c.rollcall.`, dns.TypeA, "NXDOMAIN")
}

func TestAnOutageGivesTheLastListOrFails(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	redis := redistest.Real(t)
	provider := testbed.Join(t, redis, testbed.Steady)
	provider.Add("pay", "a")
	provider.Must(rollcall.Instance{Service: "drained", Addr: "10.0.0.9:80", Draining: true})
	provider.Crash() // so that nothing is written back
	n := testbed.Join(t, redis, testbed.Steady)
	s := serve(t, n)
	redistest.Until(t, "both are loaded, unasked", func() bool { return n.Stats().Services == 2 })
	s.gives("pay.rollcall.", dns.TypeA, "127.0.0.1") // the client has a list a moment before the server

	redis.Kill()
	s.gives("other.rollcall.", dns.TypeA, "SERVFAIL")
	assert.Equal(t, "127.0.0.1", s.ask("pay.rollcall.", dns.TypeA))
	assert.Equal(t, "SERVFAIL", s.ask("drained.rollcall.", dns.TypeA))
	late := serve(t, testbed.Join(t, redis, testbed.Steady))
	assert.Equal(t, "SERVFAIL", late.ask("pay.rollcall.", dns.TypeA))
	assert.Equal(t, "SERVFAIL", s.ask("_drained._tcp.rollcall.", dns.TypeSRV))
	for _, above := range []string{"rollcall.", "_tcp.rollcall.", "_udp.rollcall.", "addr.rollcall."} {
		assert.Equal(t, "NOERROR", s.ask(above, dns.TypeA), "a resolver asks for %s on its way", above)
		assert.Equal(t, "NOERROR", late.ask(above, dns.TypeA), above)
	}

	redis.Restart() // empty
	s.gives("other.rollcall.", dns.TypeA, "NXDOMAIN")
	assert.Equal(t, "127.0.0.1", s.ask("pay.rollcall.", dns.TypeA), "the instance has a TTL to register again")
	testbed.Join(t, redis, testbed.Steady).Add("pay", "a")
	late.gives("pay.rollcall.", dns.TypeA, "127.0.0.1")
}

func indexOf(instances []rollcall.Instance) *index {
	s := new(service)
	s.list.Store(&list{records: func() records { return recordsOf(instances, nil) }})
	return &index{byName: map[string]*service{"pay": s}, current: true}
}

func TestALongListIsTruncatedToItsTransport(t *testing.T) {
	t.Parallel()
	var instances []rollcall.Instance
	for i := range 3000 {
		instances = append(instances, rollcall.Instance{Addr: fmt.Sprintf("10.0.%d.%d:80", i/256, i%256), Weight: 100})
	}
	for _, c := range []struct {
		instances     int
		overUDP       bool
		edns          uint16
		bytes, answer int // the most, and the least
		truncated     bool
	}{
		{10, true, 0, 512, 10, false}, {3000, true, 0, 512, 10, true}, {3000, true, 1232, 1232, 25, true},
		{3000, true, 65535, 4096, 90, true}, {3000, false, 1232, 65535, 1000, false},
	} {
		query := new(dns.Msg).SetQuestion("pay.rollcall.", dns.TypeSRV)
		if c.edns > 0 {
			query.SetEdns0(c.edns, false)
		}
		reply := indexOf(instances[:c.instances]).reply(query, c.overUDP)
		wire, err := reply.Pack()
		require.NoError(t, err)
		assert.LessOrEqual(t, len(wire), c.bytes, c)
		assert.GreaterOrEqual(t, len(reply.Answer), c.answer, c)
		assert.Equal(t, c.truncated, reply.Truncated, c)
	}
}

func TestHeavyWeightsKeepTheirProportions(t *testing.T) {
	t.Parallel()
	var weights []int
	for _, target := range recordsOf([]rollcall.Instance{{Addr: "a:1", Weight: 1_000_000}, {Addr: "b:1", Weight: 200_000}, {Addr: "c:1", Weight: 1}}, nil).targets {
		weights = append(weights, target.weight)
	}
	assert.Equal(t, []int{65535, 13107, 1}, weights)
}

func FuzzEveryQueryGetsAReplyThatCanBeSent(f *testing.F) {
	for _, name := range []string{"pay.rollcall.", "_pay._tcp.rollcall.", "0a000007.addr.rollcall.", strings.Repeat(strings.Repeat("x", 60)+".", 4) + "rollcall."} {
		wire, err := new(dns.Msg).SetQuestion(name, dns.TypeSRV).SetEdns0(1232, false).Pack()
		require.NoError(f, err)
		f.Add(wire, "db.internal")
	}
	f.Fuzz(func(t *testing.T, wire []byte, host string) {
		var query dns.Msg
		if _, _, err := limits.SplitAddr(net.JoinHostPort(host, "80")); err != nil || query.Unpack(wire) != nil {
			return
		}
		sent, err := indexOf([]rollcall.Instance{{Addr: net.JoinHostPort(host, "80"), Weight: 1}}).reply(&query, true).Pack()
		require.NoError(t, err)
		require.NoError(t, new(dns.Msg).Unpack(sent))
	})
}
