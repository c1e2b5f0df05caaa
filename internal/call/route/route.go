// Package route holds how calls go to a service, as plain values: the settings as
// people write them, and the shares of calls that follow from them. It does no I/O.
package route

import "time"

// AnyService stands in a key for every service that lacks the setting.
const AnyService = "*"

// A Route is the settings in effect for one service. In the zero Route all are off.
// One that a Table has returned must not be changed.
type Route struct {
	Lanes    bool
	Split    Split
	Near     string // the name of a Label and of a key of Metadata
	Balancer Balancer

	Timeout    time.Duration
	TryTimeout time.Duration
	Retries    int
	Hedge      time.Duration // 0 with HedgeAuto
	HedgeAuto  bool

	// Settings are those that are set, also to "off", in the order of [Names].
	Settings []Setting
}

// A Setting is one line of a Route.
type Setting struct {
	Name    Name
	Value   string // in its usual spelling
	Default bool   // it comes from AnyService
}

// Own reports whether the service's own key gives the setting, and not the default.
func (r *Route) Own(name Name) bool {
	for _, s := range r.Settings {
		if s.Name == name {
			return !s.Default
		}
	}
	return false
}

// Keys returns the values of the Settings, by the key that gives each to service.
func (r *Route) Keys(service string) map[string]string {
	keys := map[string]string{}
	for _, s := range r.Settings {
		if s.Default {
			keys[Key(AnyService, s.Name)] = s.Value
		} else {
			keys[Key(service, s.Name)] = s.Value
		}
	}
	return keys
}

// A Balancer names a built-in balancer.
type Balancer string

// The built-in balancers.
const (
	RoundRobin     Balancer = "round-robin"
	Random         Balancer = "random"
	ConsistentHash Balancer = "consistent-hash"
	LeastLoad      Balancer = "least-load"
	LeastLatency   Balancer = "least-latency"
)

// Balancers are all of them.
var Balancers = []Balancer{RoundRobin, Random, ConsistentHash, LeastLoad, LeastLatency}
