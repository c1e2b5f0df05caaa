package rollcallui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/tool/banner"
)

//go:embed tmpl static
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(templateFuncs).ParseFS(files, "tmpl/*.html"))
})

// A page is one view: load reads what it shows, and the template renders that.
type page struct {
	template string
	section  string // of the navigation
	load     func(*visit) (any, error)
}

// A frame is the data for both the layout and the page's own template. Body is what the page's load returned.
type frame struct {
	Title, Section string
	Namespace      string
	User           user
	Banner         banner.Banner
	Outage         *outage
	Body           any
	Content        template.HTML // the page's template, run on this frame
}

// Command is the start of a command line that acts on the console's namespace.
func (f frame) Command() string {
	switch {
	case f.Namespace == "default":
		return "rollcall"
	case isShellWord(f.Namespace):
		return "rollcall -n " + f.Namespace
	}
	return "rollcall -n '" + strings.ReplaceAll(f.Namespace, "'", `'\''`) + "'"
}

var isShellWord = regexp.MustCompile(`^[\w./:-]+$`).MatchString

// render returns the named part of the layout around p, and the status that goes with it.
func render(part string, p page, v *visit, r *http.Request) ([]byte, int) {
	body, err := p.load(v)
	f := frame{Title: v.query.Get("name"), Section: p.section, Namespace: v.inside.Namespace, User: v.who, Banner: banner.Of(r), Outage: v.outage, Body: body}
	if err != nil {
		p.template, f.Body = "error", errorView{message(err), isOutage(err), statusOf(err) == http.StatusNotFound}
	}
	f.Content = template.HTML(execute(p.template, f))
	return execute(part, f), statusOf(err)
}

type errorView struct {
	Message          string
	Outage, NotFound bool
}

// execute panics if the template fails, which only a mistake in it can cause.
func execute(name string, data any) []byte {
	var out bytes.Buffer
	if err := templates().ExecuteTemplate(&out, name, data); err != nil {
		panic(err)
	}
	return out.Bytes()
}

func sendHTML(w http.ResponseWriter, status int, html []byte) {
	allow(w, sendTimeout)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(html) // the client may have gone
}

func (c *console) servePage(p page) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		html, status := render("layout", p, c.source.visit(r), r)
		sendHTML(w, status, html)
	}
}

// serveStream sends p's live part as a server-sent event, at once and whenever it differs.
func (c *console) serveStream(p page) http.HandlerFunc {
	const beatEvery = 10 * time.Second // keeps proxies from closing a quiet stream, and lets the page notice a dead one
	return func(w http.ResponseWriter, r *http.Request) {
		release, err := c.streams.take()
		if err != nil {
			http.Error(w, message(err), statusOf(err))
			return
		}
		defer release()
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no") // for nginx
		ticker := time.NewTicker(tick)
		defer ticker.Stop()

		var shown []byte
		var sent time.Time
		for opened := time.Now(); time.Since(opened) < streamLife; {
			v := c.source.visit(r)
			v.streaming = true
			var event string
			if html, _ := render("live", p, v, r); !bytes.Equal(html, shown) {
				shown, event = html, "data: "+string(encode(string(html)))+"\n" // as JSON, it is one line
			} else if time.Since(sent) >= beatEvery {
				event = "data: null\n\n"
			}
			if event != "" {
				allow(w, sendTimeout)
				if _, err := w.Write([]byte(event)); err != nil || http.NewResponseController(w).Flush() != nil {
					return
				}
				sent = time.Now()
			}
			select {
			case <-ticker.C:
			case <-r.Context().Done():
				return
			}
		}
	}
}

// noSuchPage has links that lead to the console's root from any depth.
func noSuchPage(w http.ResponseWriter, r *http.Request) {
	toRoot := "./" + strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1)
	sendHTML(w, http.StatusNotFound, execute("no-such-page", toRoot))
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "private, no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
