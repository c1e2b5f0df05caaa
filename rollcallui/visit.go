package rollcallui

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
)

// A visit makes the reads for one response, or for one update of a stream, and notes whether any met an outage.
type visit struct {
	*source
	ctx       context.Context
	query     url.Values
	who       user
	streaming bool
	began     time.Time

	outage *outage // set once a read has failed
}

// An outage is why a visit shows what was last known.
type outage struct {
	Cause string
	Known time.Time // of the oldest thing shown; zero if nothing was known
}

func (s *source) visit(r *http.Request) *visit {
	return &visit{source: s, ctx: r.Context(), query: r.URL.Query(), who: userOf(r), began: time.Now()}
}

// look returns a current value, or the last known. A response gets a read that
// began after its request, so it shows every write to a config that came before.
func look[T any](v *visit, m *memo[T], key string) (T, error) {
	if v.streaming {
		return lookSince(v, m, key, v.began.Add(-shareFor))
	}
	return lookSince(v, m, key, v.began)
}

// lookLarge is like look, for a config's values or history. These may be large, so a stream
// reads them again only when the config has changed.
func lookLarge[T any](v *visit, m *memo[T], config string) (T, error) {
	if v.streaming {
		if change, err := look(v, &v.changes, config); err == nil && v.outage == nil {
			notBefore := slices.MaxFunc([]time.Time{change.seen, v.began.Add(-keepUnchangedFor)}, time.Time.Compare)
			return lookSince(v, m, config, notBefore)
		}
	}
	return look(v, m, config)
}

// list returns a service's instances. In an outage the client gives its last list and no
// error, so list asks the client whether it is connected.
func (v *visit) list(service string) ([]rollcall.Instance, error) {
	list, err := look(v, &v.instances, service)
	if stats := v.op.Client.Stats(); err == nil && v.outage == nil && !stats.Connected {
		v.outage = &outage{Known: stats.LastContact}
	}
	return list, err
}

// refuseEmpty gives an error in place of an empty list during an outage. The list may be out
// of date, and a program such as Prometheus would drop all its targets.
func (v *visit) refuseEmpty(list []rollcall.Instance) error {
	if v.outage != nil && len(list) == 0 {
		return failure(http.StatusServiceUnavailable, "Redis cannot be reached, and no instance is known")
	}
	return nil
}

func lookSince[T any](v *visit, m *memo[T], key string, notBefore time.Time) (T, error) {
	r := m.get(v.ctx, key, notBefore, v.began.Add(patience))
	if r.err == nil || !isOutage(r.err) {
		return r.value, r.err
	}
	if v.outage == nil {
		v.outage = new(outage)
	}
	v.outage.Cause = message(r.err)
	if r.at.IsZero() {
		return r.value, r.err
	}
	if v.outage.Known.IsZero() || r.at.Before(v.outage.Known) {
		v.outage.Known = r.at
	}
	return r.value, nil
}
