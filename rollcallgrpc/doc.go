// Package rollcallgrpc lets gRPC providers and consumers find each other through
// rollcall by interface name alone.
//
// A provider registers every service on its server:
//
//	paypb.RegisterPayServiceServer(server, impl)
//	reg, err := rollcallgrpc.Register(ctx, rc, server, rollcall.Instance{Addr: ln.Addr().String()})
//	defer reg.Unregister()
//
// A consumer dials the name:
//
//	conn, err := grpc.NewClient("rollcall:///pay.v1.PayService", rollcallgrpc.DialOption(rc), credentials)
//
// Calls go through the Client's balancer for that name, over the connections that
// are ready, so weights, draining and [rollcall.WithKey] work as for HTTP. The codes
// Unavailable and DeadlineExceeded count as an instance's failures.
package rollcallgrpc
