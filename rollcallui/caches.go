package rollcallui

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

// cachesPage reads only to learn whether Redis answers: it keeps no list of caches.
func cachesPage(v *visit) (any, error) {
	_, _ = look(v, &v.configNames, "") // the visit notes an outage, and the form stays
	return nil, nil
}

func (c *console) invalidate(ctx context.Context, form url.Values, _ user) (outcome, error) {
	cache := strings.TrimSpace(form.Get("cache"))
	if form.Get("do") == "all" {
		return outcome{Toast: "Every process drops all of " + cache + "."}, c.rc.InvalidateAll(ctx, cache)
	}
	var keys []string
	for line := range strings.Lines(form.Get("keys")) {
		if key := strings.TrimSpace(line); key != "" {
			keys = append(keys, key)
		}
		if len(keys) > limits.InvalidationBytes {
			break // Invalidate will refuse them
		}
	}
	if len(keys) == 0 {
		return outcome{}, failure(http.StatusBadRequest, "give a key on each line, or clear the whole cache")
	}
	return outcome{Toast: "Every process drops " + count(len(keys), "key", "keys") + " of " + cache + "."}, c.rc.Invalidate(ctx, cache, keys...)
}
