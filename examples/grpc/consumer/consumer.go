// Package consumer calls pay.v1.PayService, and knows no address.
package consumer

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/examples/grpc/paypb"
	"github.com/rollcall/rollcall/rollcallgrpc"
)

// A Checkout keeps one connection for its whole life.
type Checkout struct{ conn *grpc.ClientConn }

// New connects on the first call.
func New(rc *rollcall.Client) (*Checkout, error) {
	conn, err := grpc.NewClient("rollcall:///pay.v1.PayService",
		rollcallgrpc.DialOption(rc), grpc.WithTransportCredentials(insecure.NewCredentials()))
	return &Checkout{conn}, err
}

// Buy returns the receipt.
func (c *Checkout) Buy(ctx context.Context, cents int64) (string, error) {
	reply, err := paypb.NewPayServiceClient(c.conn).Charge(ctx, &paypb.ChargeRequest{Cents: cents})
	return reply.GetReceipt(), err
}

// Close ends the connection.
func (c *Checkout) Close() error { return c.conn.Close() }
