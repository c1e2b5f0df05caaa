package gate

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	sessionLength = 12 * time.Hour
	formBytes     = 16 << 10
)

//go:embed signin.html
var pageSource string

var pageTemplate = template.Must(template.New("signin").Parse(pageSource))

// A page is the sign-in form. Its URLs are relative, so that it works under a proxy's path prefix.
type page struct {
	Action   string
	Next     string // where to go afterwards, from the root and without the first slash
	Name     string
	SignedIn bool
	Problem  string

	// Set by send.
	Namespace, Nonce string
	Personal, Shared bool // the kinds of token that there are
}

func (g *Gate) send(w http.ResponseWriter, status int, p page) {
	p.Namespace, p.Nonce = printableName(g.opts.Namespace), rand.Text()
	p.Personal, p.Shared = g.opts.Access != nil, len(g.shared) > 0
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'nonce-"+p.Nonce+"'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(status)
	_ = pageTemplate.Execute(w, p) // the browser has gone
}

// challenge gives a browser the form in place of the page that it asked for, and a program an error.
func (g *Gate) challenge(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html") {
		toRoot := strings.Repeat("../", max(strings.Count(r.URL.EscapedPath(), "/")-1, 0))
		g.send(w, http.StatusUnauthorized, page{Action: toRoot + "signin", Next: strings.TrimPrefix(r.URL.RequestURI(), "/")})
		return
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusUnauthorized)
	_, _ = fmt.Fprintln(w, `{"error":"the token is missing or wrong; send the header Authorization: Bearer TOKEN"}`)
}

func (g *Gate) signIn(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		v, signedIn := g.fromCookie(r)
		g.send(w, http.StatusOK, page{Action: "signin", Name: v.name, SignedIn: signedIn})
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, formBytes)
	form := page{Action: "signin", Next: r.PostFormValue("next"), Name: printableName(r.PostFormValue("name"))}
	user, isPersonal := g.ownerOf(r.PostFormValue("token"))
	shared, isShared := g.sharedToken(r.PostFormValue("token"))
	expiry, maxAge := time.Now().Add(sessionLength), int(sessionLength.Seconds())
	switch {
	case r.PostForm.Has("signout"):
		enter(w, r, "", -1, "signin")
	case isPersonal:
		enter(w, r, g.personalSigner(user).seal(user, expiry), maxAge, form.Next)
	case !isShared:
		form.Problem = "That token is not right."
		g.send(w, http.StatusUnauthorized, form)
	case form.Name == "":
		form.Problem = "Give your name. The history shows it beside your changes."
		g.send(w, http.StatusBadRequest, form)
	default:
		enter(w, r, shared.signer().seal(form.Name, expiry), maxAge, form.Next)
	}
}

// enter sets the cookie, and sends the browser on to next.
func enter(w http.ResponseWriter, r *http.Request, value string, maxAge int, next string) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: value, MaxAge: maxAge, HttpOnly: true,
		Secure:   r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
		SameSite: http.SameSiteLaxMode, // a link in an alert opens without a new sign-in
	})
	w.Header().Set("Location", "./"+next) // after "./", no text can name another site
	w.WriteHeader(http.StatusSeeOther)
}

// cookieName has the port, since a browser sends a host's cookies to all its ports.
func cookieName(r *http.Request) string { return "rollcall" + (&url.URL{Host: r.Host}).Port() }

// A signer makes the cookies that go with one token.
type signer struct{ key, purpose string }

func (t sharedToken) signer() signer { return signer{t.token, t.name} }

// personalSigner depends on the user's token, so a new token, or none, ends their sessions.
func (g *Gate) personalSigner(user string) signer {
	hash, _ := g.opts.Access.Policy().TokenHashOf(user)
	return signer{g.opts.SessionKey, "personal " + hash.String()}
}

// seal returns a cookie's value, EXPIRY.NAME.SIGNATURE, from which the token cannot be read.
func (s signer) seal(name string, expiry time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	claim := fmt.Sprintf("%d.%s", expiry.Unix(), encode([]byte(name)))
	mac := hmac.New(sha256.New, []byte(s.key))
	mac.Write([]byte("rollcall " + s.purpose + " session " + claim))
	return claim + "." + encode(mac.Sum(nil))
}

func (g *Gate) fromCookie(r *http.Request) (_ visitor, signedIn bool) {
	for _, cookie := range r.CookiesNamed(cookieName(r)) { // servers under other prefixes of the host have theirs
		expiryText, rest, _ := strings.Cut(cookie.Value, ".")
		nameText, _, _ := strings.Cut(rest, ".")
		// What does not parse does not seal to the same value either.
		seconds, _ := strconv.ParseInt(expiryText, 10, 64)
		name, _ := base64.RawURLEncoding.DecodeString(nameText)
		expiry := time.Unix(seconds, 0)
		sealedBy := func(s signer) bool {
			return time.Now().Before(expiry) && hmac.Equal([]byte(cookie.Value), []byte(s.seal(string(name), expiry)))
		}
		if g.hasPersonalToken(string(name)) && sealedBy(g.personalSigner(string(name))) {
			return g.verified(string(name)), true
		}
		for _, shared := range g.shared {
			if sealedBy(shared.signer()) {
				return visitor{string(name), shared.write}, true
			}
		}
	}
	return visitor{}, false
}
