// Package gate stands in front of the console in rollcall serve, and decides who
// may read and who may write. It keeps no state: servers with the same tokens and
// session key accept each other's cookies, and a new token signs out whoever had the old.
package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/tool/access"
)

// Options say who is let in. Without a token or Access that is everyone, to read and to write.
type Options struct {
	ReadToken, WriteToken string
	Namespace             string // for the sign-in page to name

	Listen     netip.Addr // the server's address; not valid for all addresses
	Hosts      []string   // on loopback, the names that a proxy in front may ask for
	UserHeader string     // names the user, if not empty and if the request has it

	// Access replaces WriteToken. With it, UserHeader also lets a user in.
	Access *access.File
	// SessionKey signs the cookies of those with personal tokens. Their tokens cannot, since
	// the server has only the hashes, which others can read too. Empty means a random key.
	SessionKey string
}

// A Gate is safe for concurrent use.
type Gate struct {
	opts   Options
	shared []sharedToken
}

// A sharedToken is the one to read or the one to write. Whoever has it may give any name.
type sharedToken struct {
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
	for _, r := range []sharedToken{{"read", opts.ReadToken, false}, {"write", opts.WriteToken, true}} {
		if r.token == "" {
			continue
		}
		if !isToken(r.token) {
			return nil, fmt.Errorf("the %s token must be one word of 16 to 512 ASCII characters; make one with: openssl rand -hex 16", r.name)
		}
		g.shared = append(g.shared, r)
	}
	switch {
	case !g.HasTokens() && !opts.Listen.IsLoopback():
		return nil, ErrNoToken
	case len(g.shared) == 2 && opts.ReadToken == opts.WriteToken:
		return nil, errors.New("the read and write tokens are the same, so every reader could write; give the write token alone, or two tokens")
	case !isHeaderName(opts.UserHeader):
		return nil, fmt.Errorf("%q is not the name of a header, such as X-Forwarded-User", opts.UserHeader)
	}
	if err := opts.checkAccess(); err != nil {
		return nil, err
	}
	g.opts.SessionKey = cmp.Or(opts.SessionKey, rand.Text())
	if i := slices.IndexFunc(opts.Hosts, func(host string) bool { return host == "" || strings.Contains(host, "/") }); i >= 0 {
		return nil, fmt.Errorf("%q is not a host name, such as rollcall.example.com", opts.Hosts[i])
	}
	return g, nil
}

func (opts Options) checkAccess() error {
	switch {
	case opts.Access == nil:
	case opts.WriteToken != "":
		return errors.New("--access replaces the write token, which could write anything under any name; take that away")
	case opts.UserHeader != "" && !opts.Listen.IsLoopback():
		return errors.New("with --access, whoever sends --user-header gets that user's rights; listen on loopback, behind the proxy that sets it")
	case opts.SessionKey != "" && !isToken(opts.SessionKey):
		return errors.New("the session key must be one word of 16 to 512 ASCII characters; make one with: openssl rand -hex 16")
	case opts.SessionKey != "" && opts.SessionKey == opts.ReadToken:
		return errors.New("the session key is the read token, so every reader could sign in as anyone; make another")
	}
	return nil
}

// HasTokens reports whether visitors must sign in.
func (g *Gate) HasTokens() bool { return len(g.shared) > 0 || g.opts.Access != nil }

// MayWrite is for rollcallui.Options. It is nil without Access. A name's rights
// are the same for every kind.
func (g *Gate) MayWrite() func(user, kind, name string) bool {
	if g.opts.Access == nil {
		return nil
	}
	return func(user, _, name string) bool { return g.opts.Access.Policy().MayWrite(user, name) }
}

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
