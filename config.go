package rollcall

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/config/binder"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/store"
)

// A Config is a named set of keys with text values, which changes in numbered
// revisions. Programs read it with [Bind]; its methods are for those who change it.
type Config struct {
	c    *Client
	name string
}

// Config returns a handle, and does no I/O. A config needs no creating.
func (c *Client) Config(name string) *Config { return &Config{c: c, name: name} }

// Configs returns the names of the configs that have been written or bound, sorted.
func (c *Client) Configs(ctx context.Context) ([]string, error) {
	if err := c.checkOpen(); err != nil {
		return nil, errs.Wrap(err, "list configs")
	}
	names, err := c.store.Configs(ctx)
	return names, errs.Wrap(err, "list configs")
}

func (c *Config) feed() store.Feed     { return store.Feed{Kind: store.KindConfig, Name: c.name} }
func (c *Config) subject() string      { return "config " + limits.Quote(c.name) }
func (c *Config) wrap(err error) error { return errs.Wrap(err, "%s", c.subject()) }

// usable returns why no method may start: the client is closed, or the name is bad.
func (c *Config) usable() error { return c.c.checkOpen(limits.CheckName("config", c.name)) }

// A Binding keeps a struct equal to a config. Every method is safe for concurrent use.
type Binding[T any] struct {
	current atomic.Pointer[T]
	binding *binder.Binding
	subject string // in errors
}

func (b *Binding[T]) wrap(err error) error { return errs.Wrap(err, "%s", b.subject) }

func (b *Binding[T]) spec() binder.Spec {
	return binder.Spec{Struct: reflect.TypeFor[T](), Publish: func(pointer any) { b.current.Store(pointer.(*T)) }}
}

// Bind loads cfg into a new T and keeps it current. T is a struct with tags:
//
//	Timeout time.Duration `config:"timeout" default:"2s"`
//	DSN     string        `config:"database_url,secret"`
//
// A field without a default must have a value in Redis, and untagged fields are
// left alone. A struct with tagged fields is a group, with keys such as "db.url".
// Fields may be strings, bools, numbers, durations, URLs, time zones,
// [encoding.TextUnmarshaler]s, and pointers to and lists of those. Any other struct,
// map or slice is read as JSON, where the option "strict" refuses unknown and
// repeated fields.
//
// A revision is taken whole or not at all. If *T has a method Validate() error, it
// runs on each new value before anyone sees it. It must return promptly, and may
// fill untagged fields but not change tagged ones, which snapshots share. It also
// sees values that are never put into effect, as in [Config.Check], so it must have
// no side effects. When a value does not parse or Validate fails, the last good
// snapshot stays. At Bind that is an error that wraps [ErrRejected], unless
// [Options.StateDir] has good values from the last week.
//
// Bind declares T's keys in Redis, also when it fails for a missing value, so that
// an operator can see and set them.
func Bind[T any](ctx context.Context, cfg *Config) (*Binding[T], error) {
	return BindWith[T](ctx, cfg, BindOptions{})
}

// BindOptions give a binding more places to take values from. The strongest is the
// environment, then come the config, the shared configs and the default.
type BindOptions struct {
	// Shared are consulted, in order, for keys that the config does not set. They
	// must be of the same Client. Check, Status, Wait and canaries on one of them
	// take in every binding that uses it.
	Shared []*Config

	// EnvPrefix turns on the environment, which is read once. With "ORDERS_",
	// ORDERS_DB_URL overrides db.url: the key is in upper case, with "_" for all but
	// letters and digits. A variable that is set to nothing overrides too. Empty for none.
	EnvPrefix string
}

// BindWith is [Bind] with shared configs and the environment. The struct is still
// swapped whole. A revision that it rejects holds up only its own config.
func BindWith[T any](ctx context.Context, cfg *Config, opts BindOptions) (*Binding[T], error) {
	if cfg == nil {
		return nil, errs.Wrap(errs.New(ErrInvalid, "the config is nil"), "bind")
	}
	b := &Binding[T]{subject: cfg.subject()}
	configs, err := cfg.layerNames(opts.Shared)
	if err != nil {
		return nil, b.wrap(err)
	}
	spec := b.spec()
	spec.Configs, spec.EnvPrefix = configs, opts.EnvPrefix
	if b.binding, err = cfg.c.bindings.Bind(ctx, spec); err != nil {
		return nil, b.wrap(err)
	}
	return b, nil
}

// layerNames returns the name of c, and then those of the shared configs.
func (c *Config) layerNames(shared []*Config) (names []string, _ error) {
	for _, layer := range append([]*Config{c}, shared...) {
		switch {
		case layer == nil:
			return nil, errs.New(ErrInvalid, "a shared config is nil")
		case layer.c != c.c:
			return nil, errs.New(ErrInvalid, "the shared %s is of another Client", layer.subject())
		case slices.Contains(names, layer.name):
			return nil, errs.New(ErrInvalid, "%s is given twice", layer.subject())
		}
		if err := layer.usable(); err != nil {
			return nil, err
		}
		names = append(names, layer.name)
	}
	return names, nil
}

// Static returns a Binding of fixed values without Redis, for unit tests. Defaults,
// parsing and Validate work as in [Bind], and a key that T lacks gives [ErrUnknownKey].
func Static[T any](values map[string]string) (*Binding[T], error) {
	b := &Binding[T]{subject: "static config"}
	var err error
	if b.binding, err = binder.Static(b.spec(), values); err != nil {
		return nil, b.wrap(err)
	}
	return b, nil
}

// Get returns the current snapshot, for the cost of one atomic load. It is
// shared: do not change it. Read fields that belong together from one snapshot.
func (b *Binding[T]) Get() *T { return b.current.Load() }

// Revision returns the revision that Get reflects; 0 for a config never written.
// It is that of the config itself, not of a shared one, and a canary has none.
func (b *Binding[T]) Revision() int64 { return b.binding.Revision() }

// Err says why the newest revision is not in effect, or what an observer failed
// with. Both wrap [ErrRejected]. It is nil again after a revision that is taken.
func (b *Binding[T]) Err() error { return b.wrap(b.binding.Err()) }

// Observe calls fn now, with the current snapshot. If that fails, it returns the
// error and is done. Otherwise it calls fn after each change of *T until stop:
// on another goroutine, one call at a time, skipping to the latest snapshot.
//
// fn may block or call into this package. Its later errors and panics leave Get
// as it is, and show in Err and [Config.Status]; it is then called again with the next
// revision, even if that leaves *T as it is. stop does not wait for a running call.
func (b *Binding[T]) Observe(fn func(*T) error) (stop func(), err error) {
	if fn == nil {
		return func() {}, b.wrap(errs.New(ErrInvalid, "the observer is nil"))
	}
	stop, err = b.binding.Observe(func(pointer any) error { return fn(pointer.(*T)) })
	return stop, b.wrap(err)
}

// Close stops updates and observers; Get keeps the last snapshot. If Redis does
// not answer, it returns an error within 2 seconds. A second call returns nil.
func (b *Binding[T]) Close() error { return b.wrap(b.binding.Close()) }
