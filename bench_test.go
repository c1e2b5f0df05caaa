package rollcall_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// eachBalancer runs bench with every built-in balancer on services of several sizes.
func eachBalancer(b *testing.B, bench func(b *testing.B, c *rollcall.Client, service string)) {
	s := redistest.Mini(b)
	owner := testbed.On(b, s.Admin, eventsOnly)
	for _, size := range []int{10, 100, 1000} {
		service := fmt.Sprint(size)
		for i := range size {
			owner.Add(service, fmt.Sprint(i))
		}
		for name, balancer := range builtIn() {
			b.Run(name+"/"+service, func(b *testing.B) {
				n := join(b, s, rollcall.Options{TTL: eventsOnly.TTL, Balancer: balancer})
				require.Len(b, n.List(service), size)
				b.ReportAllocs()
				bench(b, n.Client, service)
			})
		}
	}
}

func BenchmarkPick(b *testing.B) {
	eachBalancer(b, func(b *testing.B, c *rollcall.Client, service string) {
		ctx := rollcall.WithKey(b.Context(), "user-1")
		for b.Loop() {
			_, _ = c.Pick(ctx, service)
		}
	})
}

// routedCaller is in the small one of three zones, and calls "pay" under a split and near.
func routedCaller(t testing.TB) *testbed.Node {
	n := testbed.On(t, redistest.Real(t).Admin, rollcall.Options{TTL: eventsOnly.TTL, Labels: map[string]string{"zone": "0"}})
	for i := range 90 {
		metadata := map[string]string{"version": fmt.Sprint(min(i%10, 1)), "zone": fmt.Sprint((i%9 + 3) / 4)}
		n.Must(rollcall.Instance{Service: "pay", ID: fmt.Sprint(i), Addr: "127.0.0.1:1", Metadata: metadata})
	}
	n.Set(rollcall.RoutesConfig, "pay.split", "version=0 5%", "pay.near", "zone")
	require.Len(t, n.List("pay"), 90)
	return n
}

func BenchmarkPickUnderARoute(b *testing.B) {
	n := routedCaller(b)
	for name, ctx := range map[string]context.Context{"plain": context.Background(), "keyed": rollcall.WithKey(context.Background(), "user-1")} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = n.Pick(ctx, "pay")
			}
		})
	}
}

func BenchmarkBegin(b *testing.B) {
	eachBalancer(b, func(b *testing.B, c *rollcall.Client, service string) {
		ctx := rollcall.WithKey(b.Context(), "user-1")
		for b.Loop() {
			_, done, _ := c.Begin(ctx, service)
			done(nil)
		}
	})
}

func BenchmarkGet(b *testing.B) {
	binding := testbed.Bind[settings](join(b, redistest.Mini(b), eventsOnly), "app")
	b.ReportAllocs()
	for b.Loop() {
		binding.Get()
	}
}
