package gate

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	"github.com/rollcall/rollcall/internal/printable"
	"github.com/rollcall/rollcall/internal/tool/access"
)

func (g *Gate) identify(r *http.Request) (_ visitor, admitted bool) {
	// A proxy's own sign-in may leave another's token here, so a wrong one refuses nobody.
	var token string
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = rest
	}
	if user, found := g.ownerOf(token); found {
		return g.verified(user), true
	}
	named := printableName(r.Header.Get(g.opts.UserHeader))
	if g.opts.Access != nil && named != "" {
		// Two values mean that the proxy has added its own to one that the client sent.
		return g.verified(named), len(r.Header.Values(g.opts.UserHeader)) == 1
	}
	v, admitted := g.fromCookie(r)
	if shared, found := g.sharedToken(token); found {
		v, admitted = visitor{shared.name + " token", shared.write}, true
	} else if !g.HasTokens() {
		v, admitted = visitor{"localhost", true}, true
	}
	v.name = cmp.Or(named, v.name)
	return v, admitted
}

// verified is a user whose name is proven, and who so has the rights of the access file.
func (g *Gate) verified(user string) visitor {
	return visitor{user, g.opts.Access.Policy().IsWriter(user)}
}

// ownerOf finds the user with that personal token.
func (g *Gate) ownerOf(token string) (user string, found bool) {
	if token = strings.TrimSpace(token); g.opts.Access == nil || !isToken(token) {
		return "", false
	}
	return g.opts.Access.Policy().UserOf(token)
}

func (g *Gate) hasPersonalToken(user string) (has bool) {
	if g.opts.Access != nil {
		_, has = g.opts.Access.Policy().TokenHashOf(user)
	}
	return has
}

func (g *Gate) sharedToken(token string) (_ sharedToken, found bool) {
	given := sha256.Sum256([]byte(strings.TrimSpace(token))) // so that the time tells nothing of the length
	for _, shared := range g.shared {
		if want := sha256.Sum256([]byte(shared.token)); subtle.ConstantTimeCompare(given[:], want[:]) == 1 {
			return shared, true
		}
	}
	return sharedToken{}, false
}

// printableName makes a name fit for one line of a history.
func printableName(name string) string {
	return fmt.Sprintf("%.*s", access.NameRunes, printable.Escape(strings.TrimSpace(name), ""))
}
