// Package acl writes the rules by which Redis 7 and later confine a user to some
// configs of one namespace.
//
// Redis wants the right to read and write every key that a script names, whatever the
// script does with it. So the user's main rule allows scripts on all of the namespace,
// and no other command that takes a key or a channel. Those commands are in selectors,
// by which Redis judges each one, inside a script or not.
package acl

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
)

// Rights are what a user may do beside registering, calling, following routes and
// invalidating caches. In the names of configs, * stands for any text.
type Rights struct {
	Namespace string
	DB        int

	Bind   []string // configs to read and bind
	Write  []string // configs to change as well
	Routes bool     // to change routes
}

// A grant names keys and channels, after the namespace's prefix. NAME stands for a config.
type grant struct {
	read, write        []string // keys; writing includes reading
	subscribe, publish []string // channels
}

// The ID in question:ID and verdicts:ID is random, and told only on the config's own
// channel. No user may list keys or subscribe to a pattern, so others cannot learn it.
var (
	everyone = grant{
		read:      []string{"configs"},
		write:     []string{"services", "service:*", "leases:*", "ends:*", "processes", "caches", "cache:*", "doctor:*"},
		subscribe: []string{"service:*", "cache:*", "traffic:*", "tallies:*", "echo:*"},
		publish:   []string{"service:*", "cache:*", "traffic:*", "tallies:*", "echo:*"},
	}
	reader = grant{
		read:      []string{"config:NAME", "history:NAME", "writes:NAME", "pieces:NAME", "canary:NAME", "declarations:NAME", "statuses:NAME"},
		subscribe: []string{"config:NAME"},
	}
	binder = grant{
		read:      []string{"question:*"},
		write:     []string{"declarations:NAME", "statuses:NAME"},
		subscribe: []string{"question:NAME"},
		publish:   []string{"verdicts:*"},
	}
	writer = grant{
		write:     []string{"config:NAME", "history:NAME", "writes:NAME", "pieces:NAME", "canary:NAME", "turn:NAME", "question:*", "configs", "events"},
		subscribe: []string{"verdicts:*"},
		publish:   []string{"config:NAME", "question:NAME"},
	}
)

const (
	// reset keeps the user's passwords, so that the line can be run again with other rights.
	reset = "on resetkeys resetchannels clearselectors -@all"
	// keyless ends with what go-redis needs for a Cluster, and for its ClientName option.
	keyless = "+eval +evalsha +time +ping +select +unsubscribe +cluster|slots +cluster|shards +command +asking +readonly +client|setname"
	// keyed leaves out SORT, which the categories include, and which reads keys that it does not name.
	keyed = "+@hash +@sortedset +@set +del +pexpire -sort -sort_ro"
)

// Rules returns the arguments of ACL SETUSER after the user's name. They need no quoting.
func (r Rights) Rules() ([]string, error) {
	if err := CheckWord("namespace", r.Namespace); err != nil {
		return nil, err
	}
	if strings.ContainsAny(r.Namespace, "{}") {
		return nil, fmt.Errorf("namespace %s has a brace", limits.Quote(r.Namespace))
	}
	for _, name := range slices.Concat(r.Bind, r.Write) {
		if err := CheckWord("config", name); err != nil {
			return nil, err
		}
	}
	written := slices.Clone(r.Write)
	if r.Routes {
		written = append(written, rollcall.RoutesConfig)
	}
	all := everyone
	all.add(reader, slices.Concat(r.Bind, r.Write, []string{rollcall.RoutesConfig}))
	all.add(binder, slices.Concat(r.Bind, written))
	all.add(writer, written)
	all.read = slices.DeleteFunc(all.read, func(key string) bool { return slices.Contains(all.write, key) })

	keys := "rollcall:{" + strings.ReplaceAll(literal(r.Namespace), "*", "[*]") + "}:"
	channels := fmt.Sprintf("&%s%d:", keys, r.DB)
	doctors := []string{"&" + keys + "doctor:*"}
	return slices.Concat(
		strings.Fields(reset), strings.Fields(keyless), []string{"~" + keys + "*"},
		selector(keyed, prefixed("~"+keys, all.write), prefixed("%R~"+keys, all.read)),
		selector("+subscribe", prefixed(channels, all.subscribe), doctors),
		selector("+publish", prefixed(channels, all.publish), doctors),
	), nil
}

// add extends g by other, for each of the configs.
func (g *grant) add(other grant, configs []string) {
	extend := func(have, more []string) []string {
		have = slices.Clone(have)
		for _, config := range configs {
			for _, name := range more {
				if name = strings.Replace(name, "NAME", literal(config), 1); !slices.Contains(have, name) {
					have = append(have, name)
				}
			}
		}
		return have
	}
	*g = grant{extend(g.read, other.read), extend(g.write, other.write), extend(g.subscribe, other.subscribe), extend(g.publish, other.publish)}
}

func prefixed(prefix string, names []string) (rules []string) {
	for _, name := range names {
		rules = append(rules, prefix+name)
	}
	return rules
}

func selector(commands string, patterns ...[]string) []string {
	rules := append(strings.Fields("("+commands), slices.Concat(patterns...)...)
	rules[len(rules)-1] += ")"
	return rules
}

// literal leaves * as the only wildcard of a name.
var literal = strings.NewReplacer("?", "[?]", "[", "[[]").Replace

// CheckWord reports why name cannot stand in a line that redis-cli, redis.conf and an ACL file all read alike.
func CheckWord(kind, name string) error {
	if err := limits.CheckName(kind, name); err != nil {
		return err
	}
	if strings.ContainsFunc(name, unicode.IsSpace) || strings.ContainsAny(name, `"'\()`) {
		return fmt.Errorf("%s %s has a space, a quote, a backslash or a parenthesis, which an ACL line cannot hold", kind, limits.Quote(name))
	}
	return nil
}
