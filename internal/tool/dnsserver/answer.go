package dnsserver

import (
	"iter"
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
)

const (
	zone = "rollcall."

	// ttl, in seconds, lets a caller that asks each second see a drain before it ends.
	ttl = 1

	maxAnswers = 1000 // about what a message holds, with the addresses of SRV's targets
	maxUDPSize = 4096
)

// reply makes the answer to query, truncated to what its transport carries.
func (x *index) reply(query *dns.Msg, overUDP bool) *dns.Msg {
	m, edns := new(dns.Msg).SetReply(query), query.IsEdns0()
	switch {
	case query.Opcode != dns.OpcodeQuery:
		m.Rcode = dns.RcodeNotImplemented
	case len(query.Question) != 1:
		m.Rcode = dns.RcodeFormatError
	case edns != nil && edns.Version() != 0:
		m.Rcode = dns.RcodeBadVers
	default:
		x.answer(m, query.Question[0])
	}
	size := dns.MinMsgSize
	if edns != nil {
		m.SetEdns0(maxUDPSize, false)
		size = min(int(edns.UDPSize()), maxUDPSize)
	}
	if !overUDP {
		size = dns.MaxMsgSize
	}
	answers := len(m.Answer)
	m.Truncate(size)
	// The flag sends the client to TCP. That is not worth it for the additional records, and no help there.
	m.Truncated = overUDP && len(m.Answer) < answers
	return m
}

func (x *index) answer(m *dns.Msg, q dns.Question) {
	name, inZone := localName(q.Name)
	if !inZone || q.Qclass != dns.ClassINET || q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR {
		m.Rcode = dns.RcodeRefused
		return
	}
	var r records
	if r, m.Rcode = x.lookUp(name); m.Rcode == dns.RcodeServerFailure {
		return
	}
	m.Authoritative = true
	switch q.Qtype {
	case dns.TypeA:
		for ip := range rotated(r.v4) {
			m.Answer = append(m.Answer, address(q.Name, ip))
		}
	case dns.TypeAAAA:
		for ip := range rotated(r.v6) {
			m.Answer = append(m.Answer, address(q.Name, ip))
		}
	case dns.TypeSRV, dns.TypeANY:
		added := map[netip.Addr]bool{}
		for t := range rotated(r.targets) {
			m.Answer = append(m.Answer, &dns.SRV{Hdr: header(q.Name, dns.TypeSRV), Weight: uint16(t.weight), Port: t.port, Target: t.host})
			if t.ip.IsValid() && !added[t.ip] {
				added[t.ip] = true
				m.Extra = append(m.Extra, address(t.host, t.ip))
			}
		}
	case dns.TypeSOA:
		if name == "" {
			m.Answer = []dns.RR{soa()}
		}
	}
	if len(m.Answer) == 0 {
		m.Ns = []dns.RR{soa()} // tells a cache how briefly to remember that
	}
}

// lookUp never says that a service has nothing unless Redis has just said so.
func (x *index) lookUp(name string) (_ records, rcode int) {
	if r, ok := addressRecords(name); ok {
		return r, dns.RcodeSuccess
	}
	s, isSRVName := x.service(name)
	if s == nil {
		switch {
		case x.hasNamesBelow(name):
			return records{}, dns.RcodeSuccess
		case !x.current:
			return records{}, dns.RcodeServerFailure
		}
		return records{}, dns.RcodeNameError
	}
	switch l := s.list.Load(); {
	case l != nil && len(l.records().targets) > 0:
		return l.records(), dns.RcodeSuccess
	case l == nil || !x.current:
		return records{}, dns.RcodeServerFailure
	case isSRVName:
		// HAProxy cannot tell an answer without records from SERVFAIL, on which it must keep its list.
		return records{}, dns.RcodeNameError
	}
	return records{}, dns.RcodeSuccess
}

// service also takes an SRV name, _NAME._tcp, which is what HAProxy and most SRV clients ask for.
func (x *index) service(name string) (_ *service, isSRVName bool) {
	if s := x.byName[name]; s != nil {
		return s, false
	}
	for _, protocol := range []string{"._tcp", "._udp"} {
		if rest, ok := strings.CutSuffix(name, protocol); ok && strings.HasPrefix(rest, "_") {
			return x.byName[rest[1:]], true
		}
	}
	return nil, false
}

// hasNamesBelow matters to resolvers that ask label by label: they stop at NXDOMAIN or
// SERVFAIL, and would never ask for a service whose list is known.
func (x *index) hasNamesBelow(name string) bool {
	switch name {
	case "", addrLabel, "_tcp", "_udp":
		return true
	}
	return x.parents[strings.TrimSuffix(strings.TrimSuffix(name, "._tcp"), "._udp")]
}

// localName returns what comes before the zone, in lower case and without DNS's escapes.
func localName(full string) (name string, inZone bool) {
	var wire [256]byte
	if _, err := dns.PackDomainName(full, wire[:], 0, nil, false); err != nil {
		return "", false
	}
	var labels []string
	for rest := wire[:]; rest[0] != 0; rest = rest[1+rest[0]:] {
		labels = append(labels, strings.ToLower(string(rest[1:1+rest[0]])))
	}
	if len(labels) == 0 || labels[len(labels)-1]+"." != zone {
		return "", false
	}
	return strings.Join(labels[:len(labels)-1], "."), true
}

// rotated starts anywhere, for clients that take the first record and for lists that do not fit.
func rotated[T any](items []T) iter.Seq[T] {
	return func(yield func(T) bool) {
		first := rand.N(max(len(items), 1))
		for i := range min(len(items), maxAnswers) {
			if !yield(items[(first+i)%len(items)]) {
				return
			}
		}
	}
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

func address(name string, ip netip.Addr) dns.RR {
	if ip.Is4() {
		return &dns.A{Hdr: header(name, dns.TypeA), A: ip.AsSlice()}
	}
	return &dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: ip.AsSlice()}
}

func soa() dns.RR {
	return &dns.SOA{Hdr: header(zone, dns.TypeSOA), Ns: zone, Mbox: zone, Serial: 1, Refresh: 3600, Retry: 600, Expire: 86400, Minttl: ttl}
}
