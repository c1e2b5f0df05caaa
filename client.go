package rollcall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/caches"
	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/lapse"
	"github.com/rollcall/rollcall/internal/config/binder"
	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/declared"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/link"
	"github.com/rollcall/rollcall/internal/presence"
	"github.com/rollcall/rollcall/internal/registry/endpoints"
	"github.com/rollcall/rollcall/internal/registry/lease"
	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/traffic"
)

// Options configure a [Client]. The zero value gives the defaults.
type Options struct {
	// Namespace isolates an environment or a server group. The default is "default".
	Namespace string

	// TTL is how long an instance stays listed after its last heartbeat.
	// Heartbeats go at least every TTL/3. The default is 10s, and the least 100ms.
	TTL time.Duration

	// RefreshInterval is how often the client compares what it follows with
	// Redis, which bounds how stale it gets if pub/sub fails. The default is TTL/4.
	RefreshInterval time.Duration

	// Balancer picks among a service's instances. The default is the one that
	// the service's route names (see [RoutesConfig]), or else [RoundRobin].
	Balancer Balancer

	// Balancers override Balancer, by service name.
	Balancers map[string]Balancer

	// Logger gets changes of state only. The default is [slog.Default].
	Logger *slog.Logger

	// StateDir keeps the last lists and settings on disk, so that the process can
	// start while Redis is down. Its files hold secrets, and are private to the user.
	// Processes may share it. Empty for none.
	StateDir string

	// DecryptionKeyFile has private keys, one a line, for configs whose secrets are
	// encrypted; "rollcall keygen" writes one. It is read whenever a key is lacking, so
	// a key can be added without a restart. Writers need none.
	DecryptionKeyFile string

	// Labels describe this process, such as its zone or version, in
	// [Client.Processes] and for a canary's target. "host" defaults to its name.
	Labels map[string]string

	// WarmUp has this client's instances start at a tenth of their Weight and reach
	// it in this time, for servers whose caches or connections are cold at first.
	WarmUp time.Duration

	// KeepOutliers turns off the comparison of an instance with its peers. See [Client.Begin].
	KeepOutliers bool
}

func (o Options) withDefaults() (Options, error) {
	o.Namespace = cmp.Or(o.Namespace, "default")
	o.TTL = cmp.Or(o.TTL, 10*time.Second)
	o.RefreshInterval = cmp.Or(o.RefreshInterval, o.TTL/4)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Balancers = maps.Clone(o.Balancers)
	o.Labels = withHost(o.Labels)
	switch {
	case o.WarmUp < 0:
		return o, fmt.Errorf("WarmUp is %v; it cannot be negative", o.WarmUp)
	case strings.ContainsAny(o.Namespace, "{}"):
		return o, fmt.Errorf("namespace %s has a brace", limits.Quote(o.Namespace))
	case o.TTL < limits.MinTTL:
		return o, fmt.Errorf("TTL is %v; the least is %v", o.TTL, limits.MinTTL)
	case o.RefreshInterval < time.Millisecond:
		return o, fmt.Errorf("RefreshInterval is %v; the least is 1ms", o.RefreshInterval)
	}
	return o, cmp.Or(limits.CheckName("namespace", o.Namespace), limits.CheckLabels(o.Labels))
}

func withHost(labels map[string]string) map[string]string {
	all := map[string]string{}
	if host, err := os.Hostname(); err == nil {
		all["host"] = strings.ToValidUTF8(host, "?")
	}
	maps.Copy(all, labels)
	return all
}

// A Client is one process's link to a namespace. Every method is safe for
// concurrent use. A context bounds the call that it is passed to and not the
// life of what the call made, [Client.Watch] aside.
type Client struct {
	services endpoints.Set[*service]

	opts    Options
	log     *slog.Logger
	id      string // of the process
	started time.Time

	link   *link.Link
	store  *store.Store
	hub    *feed.Hub
	saved  *saved.Dir // nil without a StateDir
	pruner saved.Pruner

	leases   *lease.Keeper
	caches   *caches.Set
	configs  *copies.Set
	routes   router
	bindings *binder.Set
	statuses *presence.Statuses
	presence *presence.Process

	calls        health.Monitors[*Endpoint]
	reporter     *traffic.Reporter
	lapses       lapse.Watches[Instance]
	declarations *declared.Checker

	closeOnce sync.Once
}

// New returns a Client on rdb, which may be a single server, Sentinel or
// Cluster. It does no I/O, and refuses a [redis.Ring].
//
// Channel names hold the DB number, which New takes from a method Options as
// [redis.Client] has, or else to be 0. Clients that disagree on it get each
// other's changes only with the periodic resync, so a wrapper should keep that method.
func New(rdb redis.UniversalClient, opts Options) (*Client, error) {
	opts, err := opts.withDefaults()
	if v := reflect.ValueOf(rdb); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		err = errors.New("the Redis client is nil")
	} else if _, isRing := rdb.(*redis.Ring); isRing {
		err = errors.New("a redis.Ring hears pub/sub from one shard only; use a single server, Sentinel or Cluster")
	}
	if err != nil {
		return nil, errs.Wrap(errs.Invalid(err), "new client")
	}
	c := &Client{opts: opts, log: opts.Logger.With("namespace", opts.Namespace), id: store.NewToken(), started: time.Now()}
	c.connect(rdb)
	return c, nil
}

// Close unregisters every instance, closes every binding and watch, and waits
// for the client's goroutines; not for those in Observe and OnHeartbeat
// callbacks. If Redis does not answer, it returns an error within 3 seconds. It
// leaves the Redis client open. A second call returns nil.
func (c *Client) Close() (err error) {
	c.closeOnce.Do(func() {
		c.link.BeginClose()
		c.services.Close()
		c.bindings.Close()
		c.pruner.Close()
		c.saved.Close()
		ctx, cancel := link.Farewell(c.link.Life)
		defer cancel()
		err = errs.Wrap(errors.Join(c.leases.Close(ctx), c.statuses.Close(ctx), c.caches.Close(ctx)), "close")
		c.presence.Close(ctx)
		deadline, _ := ctx.Deadline()
		c.reporter.Close(time.Until(deadline))
		c.saved.Wait(time.Until(deadline))
		c.link.End()
		c.caches.Wait()
	})
	return err
}

// checkOpen returns why a call may not start: Close, or the first of invalidInput.
func (c *Client) checkOpen(invalidInput ...error) error {
	if c.link.Closing() {
		return errs.ErrClientClosed
	}
	return errs.Invalid(cmp.Or(invalidInput...))
}

// Refresh rereads every service, config and cache that the client follows, and
// returns when readers see the result. The client keeps itself current without
// it; it is for tests and tools that must see another client's write now.
func (c *Client) Refresh(ctx context.Context) error {
	err := c.checkOpen()
	if err == nil {
		err = c.services.Sweep(ctx)
	}
	if err == nil {
		err = c.hub.Refresh(ctx)
	}
	if err == nil {
		err = c.bindings.Await(ctx, "")
	}
	return errs.Wrap(err, "refresh")
}

// Stats describe a [Client] at one moment. The counters start at New.
type Stats struct {
	Connected   bool      // Redis has answered, and no call has failed to reach it since
	LastContact time.Time // of Redis's last answer

	Registrations int // open now
	Services      int // followed now
	Bindings      int // open now

	Events            uint64 // changes applied without a read
	Snapshots         uint64 // reads of a whole service, config or cache version
	Reconnects        uint64 // of the pub/sub connection
	HeartbeatErrors   uint64
	RejectedRevisions uint64 // by this client's bindings

	Behind int // services and configs served from StateDir or failing to catch up, and stalled bindings
}

// Stats does no I/O.
func (c *Client) Stats() Stats {
	bindings, stalled := c.bindings.Count()
	return Stats{
		Connected:         c.link.Contact.Connected() && !c.link.Closing(),
		LastContact:       c.link.Contact.Last(),
		Registrations:     c.leases.Count(),
		Services:          c.services.Count(),
		Bindings:          bindings,
		Events:            c.hub.Events.Load(),
		Snapshots:         c.hub.Snapshots.Load(),
		Reconnects:        c.hub.Reconnects.Load(),
		HeartbeatErrors:   c.leases.HeartbeatErrors.Load(),
		RejectedRevisions: c.bindings.Rejected.Load(),
		Behind:            c.hub.Behind(store.KindService, store.KindConfig) + stalled,
	}
}
