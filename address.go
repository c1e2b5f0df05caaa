package rollcall

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/rollcall/rollcall/internal/link"
)

// routeToRedis returns this machine's address on the route to Redis. With a StateDir
// it does without Redis in an outage.
func (c *Client) routeToRedis(ctx context.Context) (route netip.Addr, err error) {
	if c.saved == nil {
		return c.store.LocalAddr(ctx)
	}
	err = c.link.Try(ctx, func(ctx context.Context) (err error) {
		route, err = c.store.LocalAddr(ctx)
		return err
	})
	if errors.Is(err, link.ErrOutage) {
		return c.store.RouteAddr(ctx), nil
	}
	return route, err
}

// advertised chooses the address under which peers can reach this machine.
// only4 is for a listener on 0.0.0.0.
func advertised(route netip.Addr, interfaces []netip.Addr, only4 bool) netip.Addr {
	usable := func(a netip.Addr) bool { return a.IsGlobalUnicast() && (a.Is4() || !only4) }
	if usable(route) {
		return route
	}
	var best netip.Addr
	for _, a := range interfaces {
		if usable(a) && (!best.IsValid() || a.Is4() && !best.Is4()) {
			best = a
		}
	}
	switch {
	case best.IsValid():
		return best
	case route.IsLoopback() && (route.Is4() || !only4):
		return route
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// interfaceAddrs lists the addresses of the running interfaces, as far as they can be read.
func interfaceAddrs() (found []netip.Addr) {
	interfaces, _ := net.Interfaces()
	for _, in := range interfaces {
		if in.Flags&net.FlagRunning == 0 || in.Flags&net.FlagLoopback != 0 {
			continue
		}
		addrs, _ := in.Addrs()
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				found = append(found, prefix.Addr().Unmap())
			}
		}
	}
	return found
}
