package rollcall_test

import (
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
