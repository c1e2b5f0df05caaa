// Package remote offers a rollcall client over net/rpc. It compiles against the
// releases as well as today's code, so it may use only their API.
package remote

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall"
)

// Serve answers calls to a [Client] until conn ends, and then stops as in a crash.
// Its balancer is the consistent hash.
func Serve(conn io.ReadWriteCloser, redisURL string, opts rollcall.Options) error {
	dial, err := redis.ParseURL(redisURL)
	if err != nil {
		return err
	}
	rdb := redis.NewClient(dial)
	c := &Client{regs: map[string]*rollcall.Registration{}}
	opts.Balancer = rollcall.ConsistentHash()
	opts.Logger = slog.New(slog.NewTextHandler(&c.warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if c.rc, err = rollcall.New(rdb, opts); err != nil {
		return err
	}
	server := rpc.NewServer()
	if err = server.Register(c); err == nil {
		server.ServeCodec(jsonrpc.NewServerCodec(conn))
	}
	_, _ = rdb.Close(), c.rc.Close()
	return err
}

// Settings is what a Client binds.
type Settings struct {
	Mode  string `config:"mode" default:"the default"`
	Round int    `config:"round" default:"0"`
	Left  string `config:"left" default:""`
	Right string `config:"right" default:""`
	Trial string `config:"trial" default:""`
	Table string `config:"table" default:""`
	Token string `config:"token,secret" default:""`
}

// Validate refuses the mode "bad".
func (s *Settings) Validate() error {
	if s.Mode == "bad" {
		return errors.New("a bad mode")
	}
	return nil
}

// A Request has the arguments of every method. Name is a service, a config or a cache.
type Request struct {
	Name     string
	Timeout  time.Duration
	Instance rollcall.Instance
	Change   rollcall.Change
	Revision int64
	Keys     []string
}

func (r Request) context() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), r.Timeout)
}

// A Report is what a Client has been told so far.
type Report struct {
	Settings      []Settings // each that its binding's observer got
	Revision      int64
	Invalidations []rollcall.Invalidation
	Warnings      []string
	Stats         rollcall.Stats
}

// A Client has one binding at most, and one registration for each service and ID.
// Its methods call those of the same name in rollcall.
type Client struct {
	rc            *rollcall.Client
	settings      list[Settings]
	invalidations list[rollcall.Invalidation]
	warnings      lines

	mu      sync.Mutex
	regs    map[string]*rollcall.Registration
	binding *rollcall.Binding[Settings]
}

// None is the reply of a method that has none.
type None = struct{}

// Report needs no Redis.
func (c *Client) Report(_ Request, report *Report) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	*report = Report{Settings: c.settings.all(), Invalidations: c.invalidations.all(), Warnings: c.warnings.all(), Stats: c.rc.Stats()}
	if c.binding != nil {
		report.Revision = c.binding.Revision()
	}
	return nil
}

// TakeSettings returns Report's Settings, and forgets them.
func (c *Client) TakeSettings(_ Request, seen *[]Settings) error {
	*seen = append(*seen, c.settings.take()...)
	return nil
}

// Register registers r.Instance or, if it has already, updates its Load and Draining.
func (c *Client) Register(r Request, _ *None) error {
	ctx, cancel := r.context()
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	key := r.Instance.Service + "/" + r.Instance.ID
	if reg := c.regs[key]; reg != nil {
		return reg.Update(ctx, func(inst *rollcall.Instance) { inst.Load, inst.Draining = r.Instance.Load, r.Instance.Draining })
	}
	reg, err := c.rc.Register(ctx, r.Instance)
	if err == nil {
		c.regs[key] = reg
	}
	return err
}

// Unregister does nothing for an instance that is not registered.
func (c *Client) Unregister(r Request, _ *None) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := r.Instance.Service + "/" + r.Instance.ID
	if reg := c.regs[key]; reg != nil {
		delete(c.regs, key)
		return reg.Unregister()
	}
	return nil
}

// Registered returns its instances of a service, and their registrations' errors.
func (c *Client) Registered(r Request, instances *[]rollcall.Instance) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, reg := range c.regs {
		if inst := reg.Instance(); inst.Service == r.Name {
			*instances, err = append(*instances, inst), errors.Join(err, reg.Err())
		}
	}
	return err
}

// SetDraining is the operator's drain of r.Instance.
func (c *Client) SetDraining(r Request, _ *None) error {
	ctx, cancel := r.context()
	defer cancel()
	return c.rc.SetDraining(ctx, r.Instance.Service, r.Instance.ID, r.Instance.Draining)
}

// Instances lists a service.
func (c *Client) Instances(r Request, instances *[]rollcall.Instance) error {
	ctx, cancel := r.context()
	defer cancel()
	list, err := c.rc.Instances(ctx, r.Name)
	*instances = append(*instances, list...) // jsonrpc takes a nil result for an error
	return err
}

// Names returns the services, then the configs.
func (c *Client) Names(r Request, names *[]string) error {
	ctx, cancel := r.context()
	defer cancel()
	services, err1 := c.rc.Services(ctx)
	configs, err2 := c.rc.Configs(ctx)
	*names = append(append(*names, services...), configs...)
	return errors.Join(err1, err2)
}

// Pick returns the ID that each of r.Keys hashes to.
func (c *Client) Pick(r Request, ids *[]string) error {
	ctx, cancel := r.context()
	defer cancel()
	for _, key := range r.Keys {
		inst, err := c.rc.Pick(rollcall.WithKey(ctx, key), r.Name)
		if err != nil {
			return err
		}
		*ids = append(*ids, inst.ID)
	}
	return nil
}

// Bind binds Settings, and observes them for Report.
func (c *Client) Bind(r Request, _ *None) error {
	ctx, cancel := r.context()
	defer cancel()
	binding, err := rollcall.Bind[Settings](ctx, c.rc.Config(r.Name))
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.binding = binding
	_, err = binding.Observe(func(s *Settings) error {
		c.settings.add(*s)
		return nil
	})
	return err
}

// Apply writes r.Change.
func (c *Client) Apply(r Request, revision *int64) (err error) {
	ctx, cancel := r.context()
	defer cancel()
	*revision, err = c.rc.Config(r.Name).Apply(ctx, r.Change)
	return err
}

// Read reads a config.
func (c *Client) Read(r Request, state *rollcall.ConfigState) (err error) {
	ctx, cancel := r.context()
	defer cancel()
	*state, err = c.rc.Config(r.Name).Read(ctx)
	return err
}

// History reads a config's revisions.
func (c *Client) History(r Request, revisions *[]rollcall.Revision) error {
	ctx, cancel := r.context()
	defer cancel()
	list, err := c.rc.Config(r.Name).History(ctx)
	*revisions = append(*revisions, list...)
	return err
}

// PlanRollback plans the way back to r.Revision.
func (c *Client) PlanRollback(r Request, plan *rollcall.Change) (err error) {
	ctx, cancel := r.context()
	defer cancel()
	*plan, err = c.rc.Config(r.Name).PlanRollback(ctx, r.Revision)
	return err
}

// Status reads a config's statuses.
func (c *Client) Status(r Request, statuses *[]rollcall.BindingStatus) error {
	ctx, cancel := r.context()
	defer cancel()
	list, err := c.rc.Config(r.Name).Status(ctx)
	*statuses = append(*statuses, list...)
	return err
}

// Wait waits for r.Revision.
func (c *Client) Wait(r Request, _ *None) error {
	ctx, cancel := r.context()
	defer cancel()
	return c.rc.Config(r.Name).Wait(ctx, r.Revision)
}

// OnInvalidate keeps a cache's invalidations for Report.
func (c *Client) OnInvalidate(r Request, _ *None) error {
	ctx, cancel := r.context()
	defer cancel()
	_, err := c.rc.OnInvalidate(ctx, r.Name, c.invalidations.add)
	return err
}

// Invalidate invalidates r.Keys or, without any, all.
func (c *Client) Invalidate(r Request, _ *None) error {
	ctx, cancel := r.context()
	defer cancel()
	if len(r.Keys) == 0 {
		return c.rc.InvalidateAll(ctx, r.Name)
	}
	return c.rc.Invalidate(ctx, r.Name, r.Keys...)
}

// A list collects values from any goroutine.
type list[T any] struct {
	mu     sync.Mutex
	values []T
}

func (l *list[T]) add(value T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, value)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values)
}

func (l *list[T]) take() (values []T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	values, l.values = l.values, nil
	return values
}

// lines collects a log; slog writes each record at once.
type lines struct{ list[string] }

func (l *lines) Write(record []byte) (int, error) {
	l.add(string(record))
	return len(record), nil
}
