package store

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/redis/go-redis/v9"
)

// singleServer is a redis.Client, or a wrapper that keeps its method.
type singleServer interface{ Options() *redis.Options }

// master returns the client of the one server that takes the namespace's writes.
func (s *Store) master(ctx context.Context) (redis.UniversalClient, error) {
	if cluster, ok := s.rdb.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, s.serviceIndex())
	}
	return s.rdb, nil
}

// dbNumber does no I/O. It returns 0 where it cannot tell.
func dbNumber(rdb redis.UniversalClient) int {
	switch rdb := rdb.(type) {
	case singleServer:
		return rdb.Options().DB
	case *redis.ClusterClient:
		if opts := rdb.Options(); opts.ClusterSlots != nil {
			return sentinelDB(opts)
		}
	}
	return 0
}

// sentinelDB is for Sentinel with RouteRandomly or RouteByLatency, which go-redis
// builds as a cluster client. That has its DB only in a closure: an OnConnect that
// selects it first or, with client-side caching, a NewClient that sets it.
func sentinelDB(opts *redis.ClusterOptions) int {
	newClient := redis.NewClient
	if opts.ClientSideCacheConfig != nil {
		newClient = opts.NewClient
	}
	scratch := newClient(&redis.Options{})
	defer func() { _ = scratch.Close() }()
	spy := &selectSpy{db: scratch.Options().DB}
	if spy.db == 0 && opts.OnConnect != nil {
		scratch.AddHook(spy)
		conn := scratch.Conn()
		defer func() { _ = conn.Close() }()
		_ = opts.OnConnect(context.Background(), conn) // it fails at its first command
	}
	return spy.db
}

// A selectSpy lets no command through, and notes the argument of a SELECT.
type selectSpy struct{ db int }

var errOnlyLooking = errors.New("rollcall only looks for the DB number")

func (*selectSpy) DialHook(redis.DialHook) redis.DialHook {
	return func(context.Context, string, string) (net.Conn, error) { return nil, errOnlyLooking }
}

func (spy *selectSpy) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(_ context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "select" {
			spy.db = element[int](cmd.Args(), 1)
		}
		cmd.SetErr(errOnlyLooking)
		return errOnlyLooking
	}
}

func (*selectSpy) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(context.Context, []redis.Cmder) error { return errOnlyLooking }
}

// DB returns the DB number in the names of the Store's channels.
func (s *Store) DB() int { return s.db }

// LocalAddr returns this host's address on the route to Redis. It is not valid
// where that is unknown, as for a Unix socket.
func (s *Store) LocalAddr(ctx context.Context) (netip.Addr, error) {
	return call(ctx, s, func(ctx context.Context) (netip.Addr, error) {
		master, err := s.master(ctx)
		single, ok := master.(singleServer)
		if err != nil || !ok {
			return netip.Addr{}, err
		}
		opts := single.Options()
		return localAddr(opts.Dialer(ctx, opts.Network, opts.Addr))
	})
}

// RouteAddr is LocalAddr for a Redis that is down. It asks the routing table, as
// connecting a UDP socket sends nothing, and knows only a single server's address.
func (s *Store) RouteAddr(ctx context.Context) netip.Addr {
	single, ok := s.rdb.(singleServer)
	if !ok {
		return netip.Addr{}
	}
	dialer := net.Dialer{Timeout: 250 * time.Millisecond} // for the name's look-up
	addr, _ := localAddr(dialer.DialContext(ctx, "udp", single.Options().Addr))
	return addr
}

func localAddr(conn net.Conn, err error) (netip.Addr, error) {
	if err != nil {
		return netip.Addr{}, err
	}
	_ = conn.Close() // nothing was sent
	local, _ := netip.ParseAddrPort(conn.LocalAddr().String())
	return local.Addr().Unmap(), nil
}
