package rollcallgrpc

import (
	"encoding/json"
	"net"
	"net/url"

	"github.com/rollcall/rollcall"
)

// grpcAddr returns where an instance serves gRPC. That is its Addr, except for a Kratos
// app that also serves HTTP: rollcallkratos lists its other endpoints in the Metadata.
func grpcAddr(inst rollcall.Instance) string {
	var endpoints []string
	_ = json.Unmarshal([]byte(inst.Metadata["kratos.endpoints"]), &endpoints) // any other instance has none
	for _, endpoint := range endpoints {
		u, err := url.Parse(endpoint)
		if err != nil || u.Scheme != "grpc" && u.Scheme != "grpcs" || u.Port() == "" {
			continue
		}
		host := u.Hostname()
		if host == "" || net.ParseIP(host).IsUnspecified() { // in Addr, Register has put the machine's address
			host, _, _ = net.SplitHostPort(inst.Addr)
		}
		return net.JoinHostPort(host, u.Port())
	}
	return inst.Addr
}
