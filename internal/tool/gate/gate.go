// Package gate stands in front of the console in rollcall serve, and decides who
// may read and who may write. It keeps no state: servers with the same tokens
// accept each other's cookies, and a new token signs out everyone who had the old.
package gate

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/printable"
)

// Options say who is let in. Without a token that is everyone, to read and to write.
type Options struct {
	ReadToken, WriteToken string
	Namespace             string // for the sign-in page to name

	Listen     netip.Addr // the server's address; not valid for all addresses
	Hosts      []string   // on loopback, the names that a proxy in front may ask for
	UserHeader string     // names the user, if not empty and if the request has it
}

// A Gate is safe for concurrent use.
type Gate struct {
	opts  Options
	roles []role
}

// A role is what a token allows.
type role struct {
	name  string
	token string
	write bool
}

// A visitor has been let in.
type visitor struct {
	name  string
	write bool
}

// ErrNoToken refuses to serve the network without a token.
var ErrNoToken = errors.New("off loopback a token is needed")

// A token is too long to guess, so that wrong ones need not be counted, and fits in a header.
var (
	isToken      = regexp.MustCompile(`^[!-~]{16,512}$`).MatchString
	isHeaderName = regexp.MustCompile(`^[A-Za-z0-9_-]*$`).MatchString
)

// New refuses options that are not safe.
func New(opts Options) (*Gate, error) {
	g := &Gate{opts: opts}
	for _, r := range []role{{"read", opts.ReadToken, false}, {"write", opts.WriteToken, true}} {
		if r.token == "" {
			continue
		}
		if !isToken(r.token) {
			return nil, fmt.Errorf("the %s token must be one word of 16 to 512 ASCII characters; make one with: openssl rand -hex 16", r.name)
		}
		g.roles = append(g.roles, r)
	}
	switch {
	case !g.HasTokens() && !opts.Listen.IsLoopback():
		return nil, ErrNoToken
	case len(g.roles) == 2 && opts.ReadToken == opts.WriteToken:
		return nil, errors.New("the read and write tokens are the same, so every reader could write; give the write token alone, or two tokens")
	case !isHeaderName(opts.UserHeader):
		return nil, fmt.Errorf("%q is not the name of a header, such as X-Forwarded-User", opts.UserHeader)
	}
	if i := slices.IndexFunc(opts.Hosts, func(host string) bool { return host == "" || strings.Contains(host, "/") }); i >= 0 {
		return nil, fmt.Errorf("%q is not a host name, such as rollcall.example.com", opts.Hosts[i])
	}
	return g, nil
}

// HasTokens reports whether visitors must sign in.
func (g *Gate) HasTokens() bool { return len(g.roles) > 0 }

type visitorKey struct{}

// Authorize is for rollcallui.Options. It refuses a request that has not come through Wrap.
func Authorize(r *http.Request) (user string, write bool, err error) {
	v, ok := r.Context().Value(visitorKey{}).(visitor)
	if !ok {
		return "", false, errors.New("not signed in")
	}
	return v.name, v.write, nil
}

// Wrap passes on the requests of those who may read, and serves /signin and /healthz.
func (g *Gate) Wrap(next http.Handler) http.Handler {
	signIn := http.NewCrossOriginProtection().Handler(http.HandlerFunc(g.signIn))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch v, admitted := g.identify(r); {
		case !g.allowsHost(r.Host):
			http.Error(w, "this server answers to localhost only; behind a proxy, give it --allow-host NAME", http.StatusForbidden)
		case r.URL.Path == "/healthz": // says nothing of Redis, whose outage is no reason to restart
			_, _ = fmt.Fprintln(w, "ok")
		case r.URL.Path == "/signin" && g.HasTokens():
			signIn.ServeHTTP(w, r)
		case !admitted:
			g.challenge(w, r)
		default:
			if named := printableName(r.Header.Get(g.opts.UserHeader)); named != "" {
				v.name = named
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitorKey{}, v)))
		}
	})
}

// allowsHost stops DNS rebinding, by which a page from elsewhere has its own name resolve to loopback.
func (g *Gate) allowsHost(header string) bool {
	host := hostName(header)
	ip, _ := netip.ParseAddr(host)
	isLocal := ip.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
	return !g.opts.Listen.IsLoopback() || isLocal || slices.ContainsFunc(g.opts.Hosts, func(allowed string) bool { return hostName(allowed) == host })
}

func hostName(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}

func (g *Gate) identify(r *http.Request) (_ visitor, admitted bool) {
	if !g.HasTokens() {
		return visitor{"localhost", true}, true
	}
	// A proxy's own sign-in may leave another's token here, so the cookie still counts after it.
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		if role, ok := g.roleOf(token); ok {
			return visitor{role.name + " token", role.write}, true
		}
	}
	return g.fromCookie(r)
}

func (g *Gate) roleOf(token string) (role, bool) {
	given := sha256.Sum256([]byte(strings.TrimSpace(token))) // so that the time tells nothing of the length
	for _, r := range g.roles {
		if want := sha256.Sum256([]byte(r.token)); subtle.ConstantTimeCompare(given[:], want[:]) == 1 {
			return r, true
		}
	}
	return role{}, false
}

const nameRunes = 100

// printableName makes a name fit for one line of a history.
func printableName(name string) string {
	return fmt.Sprintf("%.*s", nameRunes, printable.Escape(strings.TrimSpace(name), ""))
}
