package route

import (
	"maps"
	"slices"
)

// A Table is the routes of all services. It is immutable, and the zero Table has none.
type Table struct {
	values map[string]string // by key, the last good one in its usual spelling
	routes map[string]*Route // by service, AnyService too

	// Problems say, by key, why a stored value is not in effect.
	Problems map[string]error
}

// None is the Route of a service without settings.
var None = new(Route)

// Next returns the Table for the config's values. A key with a bad value keeps the
// one that it has in t. An unknown setting may be a later release's, and is ignored.
// A Route that has not changed keeps its pointer.
func (t *Table) Next(stored map[string]string) *Table {
	next := &Table{values: map[string]string{}, routes: map[string]*Route{}, Problems: map[string]error{}}
	for key, value := range stored {
		if _, name := CutKey(key); !slices.Contains(Names, name) {
			continue
		}
		if last := t.values[key]; value != last || last == "" { // most are as they were, and need no parsing
			var err error
			if value, err = Canonical(key, value); err != nil {
				value, next.Problems[key] = last, err
			}
		}
		if value != "" {
			next.values[key] = value
		}
	}
	for key := range next.values {
		service, _ := CutKey(key)
		if next.routes[service] != nil {
			continue
		}
		r := t.For(service)
		if settings := next.settingsOf(service); !slices.Equal(settings, r.Settings) {
			r = &Route{Settings: settings}
			for _, s := range settings {
				_, _ = r.set(s.Name, s.Value) // it has been checked
			}
		}
		next.routes[service] = r
	}
	return next
}

func (t *Table) settingsOf(service string) (settings []Setting) {
	for _, name := range Names {
		value, own := t.values[Key(service, name)]
		if !own {
			value = t.values[Key(AnyService, name)]
		}
		if value != "" {
			settings = append(settings, Setting{Name: name, Value: value, Default: !own || service == AnyService})
		}
	}
	return settings
}

// For returns the route of service. It is never nil.
func (t *Table) For(service string) *Route {
	if r := t.routes[service]; r != nil {
		return r
	}
	if r := t.routes[AnyService]; r != nil {
		return r
	}
	return None
}

// Services returns those that have a setting of their own, sorted. AnyService may be one.
func (t *Table) Services() []string { return slices.Sorted(maps.Keys(t.routes)) }
