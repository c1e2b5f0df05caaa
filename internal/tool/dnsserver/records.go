package dnsserver

import (
	"encoding/hex"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/call/route"
)

// records describe the instances of a service that are not draining nor at 0%, without repeats.
type records struct {
	v4, v6  []netip.Addr
	targets []target
}

// A target is what one SRV record says.
type target struct {
	host   string     // a full DNS name
	ip     netip.Addr // not valid if the instance gave a host name
	port   uint16
	weight int
}

// weightScale is for HAProxy, which divides an SRV weight by 256.
const weightScale = 256

func recordsOf(instances []rollcall.Instance, split route.Split) (r records) {
	var targets []target
	var serving []route.Instance
	seenTargets := map[target]bool{}
	for _, inst := range instances {
		if t, ok := targetOf(inst.Addr); ok && !inst.Draining && !seenTargets[t] {
			seenTargets[t] = true
			targets, serving = append(targets, t), append(serving, route.Instance{Weight: inst.Weight, Metadata: inst.Metadata})
		}
	}
	weights := weightsUnder(split, serving)
	scale := min(weightScale, math.MaxUint16/slices.Max(append(weights, 1)))
	seenIPs := map[netip.Addr]bool{}
	for i, t := range targets {
		if weights[i] == 0 {
			continue
		}
		switch {
		case seenIPs[t.ip]:
		case t.ip.Is4():
			r.v4 = append(r.v4, t.ip)
		case t.ip.Is6():
			r.v6 = append(r.v6, t.ip)
		}
		seenIPs[t.ip], t.weight = true, max(int(math.Round(weights[i]*scale)), 1)
		r.targets = append(r.targets, t)
	}
	return r
}

// weightsUnder returns weights that give each side of split its share, and have the same sum as the instances' own.
func weightsUnder(split route.Split, instances []route.Instance) []float64 {
	weights, total := make([]float64, len(instances)), 0
	for _, inst := range instances {
		total += inst.Weight
	}
	for _, side := range split.Sides(instances) {
		ofSide := 0
		for _, i := range side.Members {
			ofSide += instances[i].Weight
		}
		for _, i := range side.Members {
			weights[i] = float64(instances[i].Weight) * (side.Share * float64(total) / float64(ofSide))
		}
	}
	return weights
}

// targetOf fails for an address that DNS cannot carry.
func targetOf(addr string) (_ target, ok bool) {
	host, portText, _ := net.SplitHostPort(addr)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return target{}, false
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		ip = ip.Unmap()
		return target{host: hex.EncodeToString(ip.AsSlice()) + "." + addrLabel + "." + zone, ip: ip, port: uint16(port)}, ip.Zone() == ""
	}
	_, ok = dns.IsDomainName(host)
	return target{host: dns.Fqdn(host), port: uint16(port)}, ok && host != "."
}

// addrLabel holds the names that SRV records point to: 0a000007.addr.rollcall. is 10.0.0.7.
const addrLabel = "addr"

// addressRecords answers for such a name, given without the zone.
func addressRecords(name string) (r records, ok bool) {
	digits, ok := strings.CutSuffix(name, "."+addrLabel)
	bytes, err := hex.DecodeString(digits)
	ip, _ := netip.AddrFromSlice(bytes)
	switch {
	case !ok || err != nil:
	case ip.Is4():
		return records{v4: []netip.Addr{ip}}, true
	case ip.Is6():
		return records{v6: []netip.Addr{ip}}, true
	}
	return records{}, false
}
