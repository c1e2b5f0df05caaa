// Package provider serves pay.v1.PayService.
package provider

import (
	"context"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/grpc/paypb"
	"github.com/rollcall/rollcall/rollcallgrpc"
)

type pay struct {
	paypb.UnimplementedPayServiceServer
	id string
}

func (p pay) Charge(_ context.Context, req *paypb.ChargeRequest) (*paypb.ChargeResponse, error) {
	return &paypb.ChargeResponse{Receipt: fmt.Sprintf("%s charged %d cents", p.id, req.GetCents())}, nil
}

// Start serves and registers. stop fails no call.
func Start(ctx context.Context, rc *rollcall.Client, id string) (stop func(context.Context) error, err error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer()
	paypb.RegisterPayServiceServer(server, pay{id: id})
	go func() { _ = server.Serve(ln) }() // until stop

	reg, err := rollcallgrpc.Register(ctx, rc, server, rollcall.Instance{ID: id, Addr: ln.Addr().String()})
	if err != nil {
		server.Stop()
		return nil, err
	}
	return func(ctx context.Context) error {
		err := reg.Drain(ctx)
		server.GracefulStop()
		return errors.Join(err, reg.Unregister())
	}, nil
}
