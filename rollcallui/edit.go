package rollcallui

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// An edit is what a draft's form asks for.
type edit struct {
	ops.Request
	open []string // every key with a field, changed or not

	undeclared []string // keys that a rollback leaves out; set when Request.Edit runs
}

// editOf reads a draft's form. The names of a field's controls end in its key.
func editOf(form submission) (*edit, error) {
	e := &edit{open: form.Values["key"]}
	e.Set = map[string]string{}
	e.Config, e.Author, e.Comment = form.Get("config"), form.who.Name, strings.TrimSpace(form.Get("comment"))
	if strings.TrimSpace(e.Config) == "" {
		return nil, errNoName
	}
	for _, key := range e.open {
		switch value := form.Get("value:" + key); {
		case form.Has("unset:" + key):
			e.Delete = append(e.Delete, key)
		case form.Get("opened:"+key) == fingerprint(value) && !form.Has("pin:"+key):
			// The field was opened and left as it was, so its key is not written.
		case form.Has("crlf:" + key):
			e.Set[key] = strings.ReplaceAll(value, "\n", "\r\n")
		case form.Has("value:" + key):
			e.Set[key] = value
		case form.Get("secret:"+key) != "":
			e.Set[key] = form.Get("secret:" + key)
		}
		if form.Has("mark:" + key) {
			e.Secrets = append(e.Secrets, key)
		}
	}
	if form.Has("rollback") {
		revision, err := strconv.ParseInt(form.Get("rollback"), 10, 64)
		if err != nil {
			return nil, failure(http.StatusBadRequest, "%s is not a revision's number", limits.Quote(form.Get("rollback")))
		}
		e.Edit = e.over(ops.Rollback(revision))
	}
	return e, nil
}

// over joins the fields with a rollback: a key with a field gets what the field shows. It leaves
// out keys that no build declares any more, since one of those would have the whole rollback refused.
func (e *edit) over(rollback ops.Edit) ops.Edit {
	return func(ctx context.Context, config *rollcall.Config, now rollcall.ConfigState, own rollcall.Change) (rollcall.Change, error) {
		back, err := rollback(ctx, config, now, own)
		if err != nil {
			return back, err
		}
		hasSchema := slices.ContainsFunc(slices.Collect(maps.Values(now.Entries)), func(e rollcall.Entry) bool { return e.Type != "" })
		set := maps.Clone(own.Set)
		e.undeclared = nil
		for _, key := range slices.Sorted(maps.Keys(back.Set)) {
			switch {
			case slices.Contains(e.open, key):
			case hasSchema && now.Entries[key].Type == "":
				e.undeclared = append(e.undeclared, key)
			default:
				set[key] = back.Set[key]
			}
		}
		back.Set = set
		back.Delete = append(slices.DeleteFunc(back.Delete, func(key string) bool { return slices.Contains(e.open, key) }), own.Delete...)
		return back, nil
	}
}

// changes reports whether the key's own field was changed.
func (e *edit) changes(key string) bool {
	_, isSet := e.Set[key]
	return isSet || slices.Contains(e.Delete, key)
}
