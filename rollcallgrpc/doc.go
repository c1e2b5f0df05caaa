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
// Calls go through the Client's balancer for that name, so weights, draining and
// [rollcall.WithKey] work as for HTTP, and they show in [rollcall.Client.Health] and
// [rollcall.Client.OnCall]. The codes Unavailable and DeadlineExceeded count as an
// instance's failures; Internal, Unknown and DataLoss as [rollcall.ErrInternal].
//
// Calls obey the service's route (see [rollcall.RoutesConfig]). A server with
// [ServerOptions] passes a call's lane on.
//
// The package rests on grpc-go's resolver and balancer APIs, which grpc-go calls experimental.
package rollcallgrpc
