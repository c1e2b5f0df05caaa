package rollcallui

import (
	"context"
	"net/http"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

// cachesPage has only a form, since Redis keeps no list of caches. It makes a read to learn whether Redis answers.
func cachesPage(v *visit) (any, error) {
	_, _ = look(v, &v.configNames, "") // the visit notes an outage, and the form stays
	return nil, nil
}

func (c *console) invalidate(ctx context.Context, form submission) (outcome, error) {
	cache := strings.TrimSpace(form.Get("cache"))
	if cache == "" {
		return outcome{}, failure(http.StatusBadRequest, "name the cache")
	}
	keys, what := keysIn(form.Get("keys")), "all of "+short(cache)
	switch {
	case form.Get("do") == "all":
		keys = nil
		if err := form.confirm("Every process will drop "+what+", and fill it again from its source.", "Clear it"); err != nil {
			return outcome{}, err
		}
	case len(keys) == 0:
		return outcome{}, failure(http.StatusBadRequest, "give a key on each line, or clear the whole cache")
	default:
		what = count(len(keys), "key", "keys") + " of " + short(cache)
	}
	err := c.tryWrite(ctx, func() error { return c.op.Invalidate(ctx, cache, keys) })
	return outcome{Toast: "Sent: every process that has this cache drops " + what + "."}, err
}

func keysIn(text string) (keys []string) {
	for line := range strings.Lines(text) {
		if key := strings.TrimSpace(line); key != "" {
			keys = append(keys, key)
		}
		if len(keys) > limits.InvalidationBytes {
			break // Invalidate will refuse them
		}
	}
	return keys
}
