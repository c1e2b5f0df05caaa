package rollcallgrpc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"

	"github.com/rollcall/rollcall"
)

// A Registration is one [rollcall.Registration] for each service of a server. Its
// methods do on each what that type's do, and join the errors.
type Registration struct{ parts []*rollcall.Registration }

// Register lists inst under the full name of every service on server, such as
// "pay.v1.PayService", except gRPC's health and reflection services. inst.Service
// must be empty. After an error, none is left registered.
func Register(ctx context.Context, c *rollcall.Client, server *grpc.Server, inst rollcall.Instance) (*Registration, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(server.GetServiceInfo())), func(name string) bool {
		return strings.HasPrefix(name, "grpc.health.") || strings.HasPrefix(name, "grpc.reflection.")
	})
	switch {
	case inst.Service != "":
		return nil, fmt.Errorf("%w: leave Service empty; the server's interfaces give the names", rollcall.ErrInvalid)
	case len(names) == 0:
		return nil, fmt.Errorf("%w: the gRPC server has no services; add them to it first", rollcall.ErrInvalid)
	}
	r := new(Registration)
	for _, inst.Service = range names {
		part, err := c.Register(ctx, inst)
		if err != nil {
			return nil, errors.Join(err, r.Unregister())
		}
		r.parts, inst.Addr = append(r.parts, part), part.Instance().Addr // choose the address once
	}
	return r, nil
}

// each runs do on all parts at once, so that their waits overlap.
func (r *Registration) each(do func(*rollcall.Registration) error) error {
	errs := make([]error, len(r.parts))
	var wg sync.WaitGroup
	for i, part := range r.parts {
		wg.Go(func() { errs[i] = do(part) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Update calls change once for each service, one call at a time.
func (r *Registration) Update(ctx context.Context, change func(*rollcall.Instance)) (err error) {
	for _, part := range r.parts {
		err = errors.Join(err, part.Update(ctx, change))
	}
	return err
}

// OnHeartbeat has report called for each service at each heartbeat, concurrently.
func (r *Registration) OnHeartbeat(report func(context.Context, *rollcall.Instance)) {
	for _, part := range r.parts {
		part.OnHeartbeat(report)
	}
}

// Drain marks every service as draining, and waits until callers know. Call it
// before [grpc.Server.GracefulStop].
func (r *Registration) Drain(ctx context.Context) error {
	return r.each(func(part *rollcall.Registration) error { return part.Drain(ctx) })
}

// Err is nil while every lease is held.
func (r *Registration) Err() error { return r.each((*rollcall.Registration).Err) }

// Unregister takes every service off the lists. A second call returns nil.
func (r *Registration) Unregister() error { return r.each((*rollcall.Registration).Unregister) }
