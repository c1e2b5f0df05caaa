package ops

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/spelling"
)

// Configs returns the configs' names, sorted.
func (o Operator) Configs(ctx context.Context) ([]string, error) {
	names, err := o.Client.Configs(ctx)
	return append([]string{}, names...), err
}

// Lookup tells whether a config exists and, if not, the name of one that is close to it, if any.
func (o Operator) Lookup(ctx context.Context, name string) (exists bool, nearest string, err error) {
	if name == rollcall.RoutesConfig {
		return true, "", nil // every caller follows it, written or not
	}
	names, err := o.Client.Configs(ctx)
	if err != nil || slices.Contains(names, name) {
		return err == nil, "", err
	}
	state, err := o.Client.Config(name).Read(ctx) // the list may have been evicted
	if err != nil {
		return false, "", err
	}
	for _, e := range state.Entries {
		if e.IsSet || e.Type != "" { // a deleted config keeps its revision and its secret marks
			return true, "", nil
		}
	}
	return false, spelling.Nearest(name, names), nil
}

// MustExist keeps a misspelled name or namespace from looking like an empty config.
func (o Operator) MustExist(ctx context.Context, name string) error {
	exists, nearest, err := o.Lookup(ctx, name)
	if exists || err != nil {
		return err
	}
	if nearest != "" {
		return errs.New(ErrNotFound, "there is no config %q; did you mean %q?", name, nearest)
	}
	return errs.New(ErrNotFound, "there is no config %q", name)
}

func (o Operator) read(ctx context.Context, name string) (rollcall.ConfigState, error) {
	if err := o.MustExist(ctx, name); err != nil {
		return rollcall.ConfigState{}, err
	}
	return o.Client.Config(name).Read(ctx)
}

// A Config is the keys that are set or declared, at one revision.
type Config struct {
	Revision  int64               `json:"revision"`
	Version   string              `json:"-"` // for Request.IfVersion
	Entries   map[string]Entry    `json:"entries"`
	Canary    *Canary             `json:"canary,omitempty"`
	Overrides map[string][]string `json:"overrides,omitempty"` // by key, the processes that take it from their environment

	OverridingHosts map[string][]string `json:"-"` // as Overrides, for a person
}

// An Entry is a [rollcall.Entry], masked.
type Entry struct {
	Value    string `json:"value"`
	Default  string `json:"default"`
	Type     string `json:"type"`
	IsSet    bool   `json:"set"`
	Secret   bool   `json:"secret"`
	Revision int64  `json:"revision"`

	Encrypted bool       `json:"encrypted,omitempty"` // as it is stored
	Inherited *Inherited `json:"inherited,omitempty"` // set by Operator.Config
}

// Config returns a config, with the canary and the environment variables that override it in some processes.
func (o Operator) Config(ctx context.Context, name string) (Config, error) {
	running, err := o.Client.Config(name).Canary(ctx)
	if err != nil {
		return Config{}, err
	}
	state, err := o.read(ctx, name)
	if err != nil {
		return Config{}, err
	}
	decrypted, err := o.Decrypted(name, state)
	if err != nil {
		return Config{}, err
	}
	config := o.ConfigOf(decrypted)
	config.Canary = o.canaryOf(name, running, state)
	if err := o.addInherited(ctx, name, config); err != nil {
		return Config{}, err
	}
	processes, err := o.Processes(ctx)
	for _, p := range processes {
		for _, key := range p.Overrides[name] {
			config.Overrides[key] = append(config.Overrides[key], p.ID)
			config.OverridingHosts[key] = append(config.OverridingHosts[key], p.Host())
		}
	}
	return config, err
}

// ConfigOf masks state.
func (o Operator) ConfigOf(state rollcall.ConfigState) Config {
	config := Config{
		Revision: state.Revision, Version: state.Version, Entries: map[string]Entry{},
		Overrides: map[string][]string{}, OverridingHosts: map[string][]string{},
	}
	for key, e := range state.Entries {
		e.Secret = e.Secret && key != reserved.Recipients // public keys, though marked
		if e.IsSet || e.Value != "" {
			e.Value = o.masked(e.Value, e.Secret)
		}
		if e.Default != "" {
			e.Default = o.masked(e.Default, e.Secret)
		}
		config.Entries[key] = Entry{Value: e.Value, Default: e.Default, Type: e.Type, IsSet: e.IsSet, Secret: e.Secret, Revision: e.Revision, Encrypted: e.Encrypted}
	}
	return config
}

// A Status is what one running binding last reported.
type Status struct {
	ID          string   `json:"id"`
	Host        string   `json:"host"`
	Revision    int64    `json:"revision"`
	Rejected    int64    `json:"rejected"`
	Error       string   `json:"error"`
	Process     string   `json:"process,omitempty"`
	Canary      bool     `json:"canary,omitempty"` // in effect
	CanaryError string   `json:"canary_error,omitempty"`
	Overrides   []string `json:"overrides,omitempty"` // the keys that it takes from its environment
}

// Status returns the running bindings of a config, sorted by host and ID.
func (o Operator) Status(ctx context.Context, name string) ([]Status, error) {
	if err := o.MustExist(ctx, name); err != nil {
		return nil, err
	}
	reported, err := o.Client.Config(name).Status(ctx)
	if err != nil {
		return nil, err
	}
	processes, err := o.Processes(ctx)
	overrides := map[string][]string{}
	for _, p := range processes {
		overrides[p.ID] = p.Overrides[name]
	}
	statuses := []Status{}
	for _, b := range reported {
		statuses = append(statuses, Status{
			ID: b.ID, Host: b.Host, Revision: b.Revision, Rejected: b.Rejected, Error: b.Error,
			Process: b.Process, Canary: b.Canary, CanaryError: b.CanaryError, Overrides: overrides[b.Process],
		})
	}
	return statuses, err
}
