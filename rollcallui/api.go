package rollcallui

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// An endpoint of the API sends its own answer, or returns an error to be sent.
type endpoint func(w http.ResponseWriter, r *http.Request) error

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := e(w, r); err != nil {
		sendError(w, err)
	}
}

type errorBody struct {
	Error string `json:"error"`
}

func sendError(w http.ResponseWriter, err error) {
	sendJSON(w, statusOf(err), encode(errorBody{message(err)}))
}

func encode(value any) []byte {
	body, _ := json.Marshal(value) // the API's types all encode
	return append(body, '\n')
}

func sendJSON(w http.ResponseWriter, status int, body []byte) {
	allow(w, sendTimeout)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may have gone
}

// A document is the answer to a GET.
type document struct {
	body   []byte
	etag   string
	outage *outage
}

// document encodes a value. Its ETag is the version, if any, and then a hash of the body.
// A PATCH gets the version back from If-Match.
func (v *visit) document(value any, version string) document {
	body := encode(value)
	hash := sha256.Sum256(body)
	return document{body, fmt.Sprintf(`"%s~%x"`, version, hash[:8]), v.outage}
}

// heldBy reports whether the client has d already. It looks for the ETag within the header,
// since a proxy that compresses puts "W/" before it.
func (d document) heldBy(r *http.Request) bool {
	return strings.Contains(r.Header.Get("If-None-Match"), d.etag)
}

func (d document) send(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("ETag", d.etag)
	if d.outage != nil {
		w.Header().Set("Rollcall-Stale", "true")
	}
	if d.heldBy(r) {
		allow(w, sendTimeout)
		w.WriteHeader(http.StatusNotModified)
	} else {
		sendJSON(w, http.StatusOK, d.body)
	}
}

// get sends the value that read returns.
func get[T any](c *console, w http.ResponseWriter, r *http.Request, read func(*visit) (T, error)) error {
	v := c.source.visit(r)
	value, err := read(v)
	if err == nil {
		v.document(value, "").send(w, r)
	}
	return err
}

func noSuchRoute(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		allowed := "GET, HEAD"
		if strings.HasPrefix(r.URL.Path, "/api/v1/configs/") {
			allowed += ", PATCH"
		}
		w.Header().Set("Allow", allowed)
		return failure(http.StatusMethodNotAllowed, "the API takes GET, and PATCH for /api/v1/configs/NAME")
	}
	return failure(http.StatusNotFound, "there is no route %s; under /api/v1 there are services, processes, configs and prometheus", limits.Quote(r.URL.Path))
}

func (c *console) getServices(w http.ResponseWriter, r *http.Request) error {
	return get(c, w, r, func(v *visit) ([]ops.Service, error) {
		services, err := look(v, &v.services, "")
		counts := []ops.Service{}
		for _, name := range slices.Sorted(maps.Keys(services)) {
			counts = append(counts, ops.ServiceOf(name, services[name]))
		}
		return counts, err
	})
}

func (c *console) getProcesses(w http.ResponseWriter, r *http.Request) error {
	return get(c, w, r, func(v *visit) ([]ops.Process, error) { return look(v, &v.processes, "") })
}

func (c *console) getConfigs(w http.ResponseWriter, r *http.Request) error {
	return get(c, w, r, func(v *visit) ([]string, error) { return look(v, &v.configNames, "") })
}

func (c *console) getService(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	read := func(v *visit) (document, error) {
		list, err := v.list(name)
		if err == nil {
			err = v.refuseEmpty(list)
		}
		if err != nil {
			return document{}, err
		}
		// The processes only add who has set an instance aside. That may be a moment old, and if
		// they cannot be read, the list is sent without it.
		processes, _ := lookSince(v, &v.processes, "", v.began.Add(-shareFor))
		return v.document(ops.InstancesOf(list, processes), ""), nil
	}
	watch := func(ctx context.Context) (<-chan []rollcall.Instance, error) { return c.rc.WatchAll(ctx, name) }
	return watched[[]rollcall.Instance]{read, watch}.serve(c, w, r)
}

func (c *console) getConfig(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	read := func(v *visit) (document, error) {
		config, err := look(v, &v.configs, name)
		return v.document(config, config.Version), err
	}
	return watched[rollcall.ConfigState]{read, c.rc.Config(name).Watch}.serve(c, w, r)
}

// A watched document can be waited for. Its watch only says when to read again.
type watched[T any] struct {
	read  func(*visit) (document, error)
	watch func(context.Context) (<-chan T, error)
}

// serve sends the document. With ?wait it first holds the request while the client has that already.
func (doc watched[T]) serve(c *console, w http.ResponseWriter, r *http.Request) error {
	wait, err := waitOf(r)
	if err != nil {
		return err
	}
	d, err := doc.read(c.source.visit(r))
	if err != nil {
		return err
	}
	if wait > 0 && d.heldBy(r) {
		release, err := c.waits.take()
		if err != nil {
			return err
		}
		defer release()
		allow(w, wait+sendTimeout)
		if d, err = doc.await(c.source, r, d, wait); err != nil {
			return err
		}
	}
	d.send(w, r)
	return nil
}

// await returns the first document after d that the client lacks or, when the wait is over, the last one.
func (doc watched[T]) await(s *source, r *http.Request, d document, wait time.Duration) (_ document, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	var changes <-chan T
	for err == nil && d.heldBy(r) && ctx.Err() == nil {
		if changes == nil {
			changes, _ = doc.watch(ctx) // it fails in an outage, and the next pass tries again
		}
		var retry <-chan time.Time
		if changes == nil || d.outage != nil {
			retry = time.After(tick)
		}
		select {
		case _, open := <-changes:
			if !open {
				cancel()
			}
		case <-retry:
		case <-ctx.Done():
		}
		d, err = doc.read(s.visit(r))
	}
	return d, err
}

func waitOf(r *http.Request) (time.Duration, error) {
	text := r.URL.Query().Get("wait")
	if text == "" {
		return 0, nil
	}
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 || wait > maxWait {
		return 0, failure(http.StatusBadRequest, "wait=%s is not a duration of at most %.0fm, such as 30s", limits.Quote(text), maxWait.Minutes())
	}
	return wait, nil
}
