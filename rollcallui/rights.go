package rollcallui

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
)

// A resource is what a right to write is given for. [Options.MayWrite] lists the kinds.
type resource struct{ kind, name string }

func configNamed(name string) resource  { return resource{"config", name} }
func serviceNamed(name string) resource { return resource{"service", name} }
func cacheNamed(name string) resource   { return resource{"cache", strings.TrimSpace(name)} } // trimmed, as invalidate does

// A user has been admitted. Templates ask its methods what to offer, and they answer
// by the same rules that a [writeRoute] enforces.
type user struct {
	Name     string
	MayWrite bool // anything at all

	rights func(user, kind, name string) bool // nil if a writer may write everything
}

func (u user) may(r resource) bool {
	return u.MayWrite && (u.rights == nil || u.rights(u.Name, r.kind, r.name))
}

// lacks returns the first resource that u may not write.
func (u user) lacks(needed []resource) (_ resource, found bool) {
	if i := slices.IndexFunc(needed, func(r resource) bool { return !u.may(r) }); i >= 0 {
		return needed[i], true
	}
	return resource{}, false
}

func (u user) mayAll(needed []resource) bool {
	_, lacking := u.lacks(needed)
	return !lacking
}

// needsForKeys returns what u needs to write some keys of a config. That is the config,
// except for routes: the key SERVICE.SETTING also belongs to whoever may write the service.
func (u user) needsForKeys(config string, keys []string) []resource {
	whole := configNamed(config)
	if config != rollcall.RoutesConfig || len(keys) == 0 || u.may(whole) {
		return []resource{whole}
	}
	var needed []resource
	for _, key := range keys {
		dot := strings.LastIndexByte(key, '.')
		if dot < 0 {
			return []resource{whole}
		}
		needed = append(needed, serviceNamed(key[:dot]))
	}
	return needed
}

func servicesOf(serves map[string][]string) (services []resource) {
	for _, name := range slices.Sorted(maps.Keys(serves)) {
		services = append(services, serviceNamed(name))
	}
	return services
}

// MayWriteService covers its drains and its routes.
func (u user) MayWriteService(name string) bool { return u.may(serviceNamed(name)) }

// MayDrainProcess takes the process's Serves.
func (u user) MayDrainProcess(serves map[string][]string) bool { return u.mayAll(servicesOf(serves)) }

// MayWriteConfig covers every key, rollbacks and canaries.
func (u user) MayWriteConfig(name string) bool { return u.may(configNamed(name)) }

// MayWriteKey is like MayWriteConfig, but a route's key may also be written by whoever may write its service.
func (u user) MayWriteKey(config, key string) bool {
	return u.mayAll(u.needsForKeys(config, []string{key}))
}

// MayAddKey reports whether there can be a key of config that u may write.
func (u user) MayAddKey(config string) bool {
	return u.MayWriteConfig(config) || u.MayWrite && config == rollcall.RoutesConfig
}

// MayWriteDraft reports whether u may write all of d.
func (u user) MayWriteDraft(config string, d *draft) bool {
	var keys []string
	for _, f := range d.Fields {
		keys = append(keys, f.Key)
	}
	if d.Rollback != "" {
		return u.MayWriteConfig(config)
	}
	return u.mayAll(u.needsForKeys(config, keys))
}

// A writeRoute is a route that changes something. It says what a request needs the right
// to, and reads each name exactly as its handler does.
type writeRoute struct {
	needs   func(*http.Request) ([]resource, error)
	handler endpoint
}

// serve is the one place that enforces [Options.MayWrite].
func (route writeRoute) serve(w http.ResponseWriter, r *http.Request) error {
	if who := userOf(r); who.rights != nil {
		needed, err := route.needs(r)
		if err != nil {
			return err
		}
		if denied, found := who.lacks(needed); found {
			return failure(http.StatusForbidden, "you may not write the %s %s", denied.kind, limits.Quote(denied.name))
		}
	}
	return route.handler(w, r)
}

// namedInForm returns the needs function of a route whose form names the resource in a field.
func namedInForm(field string, named func(string) resource) func(*http.Request) ([]resource, error) {
	return func(r *http.Request) ([]resource, error) {
		if err := r.ParseForm(); err != nil {
			return nil, bodyError(err)
		}
		return []resource{named(r.PostForm.Get(field))}, nil
	}
}

func (c *console) drainNeeds(r *http.Request) ([]resource, error) {
	if err := r.ParseForm(); err != nil {
		return nil, bodyError(err)
	}
	id := r.PostForm.Get("process")
	if id == "" {
		return []resource{serviceNamed(r.PostForm.Get("service"))}, nil
	}
	ctx, cancel := writeContext(r)
	defer cancel()
	processes, err := c.rc.Processes(ctx)
	if err != nil {
		return nil, err
	}
	for _, p := range processes {
		if p.ID == id && len(p.Serves) > 0 {
			return servicesOf(p.Serves), nil
		}
	}
	return nil, failure(http.StatusNotFound, "no process %s with an instance is running", limits.Quote(id))
}

func changeNeeds(r *http.Request) ([]resource, error) {
	if err := r.ParseForm(); err != nil {
		return nil, bodyError(err)
	}
	form := r.PostForm
	if form.Has("rollback") || form.Get("do") == "canary" {
		return []resource{configNamed(form.Get("config"))}, nil
	}
	return userOf(r).needsForKeys(form.Get("config"), form["key"]), nil
}

func patchNeeds(r *http.Request) ([]resource, error) {
	config := r.PathValue("name")
	if config != rollcall.RoutesConfig {
		return []resource{configNamed(config)}, nil
	}
	var body bytes.Buffer // the handler reads it again
	r.Body = io.NopCloser(io.TeeReader(r.Body, &body))
	p, err := readPatch(r)
	if err != nil {
		return nil, err
	}
	r.Body = io.NopCloser(&body)
	return userOf(r).needsForKeys(config, slices.Concat(slices.Sorted(maps.Keys(p.Set)), p.Delete, p.Secrets)), nil
}
