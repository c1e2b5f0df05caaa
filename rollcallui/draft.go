package rollcallui

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/fields"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// A draft is the form of a change: fields for some keys, or a rollback.
type draft struct {
	Config   string
	Fields   []field
	Rollback string // a revision
	Service  string // on whose page it is; empty on its config's
	Back     string // the page without it
	MayWrite bool
}

// A field edits one key.
type field struct {
	Key string
	ops.Entry
	Control  string // the kind of input, as the template "field" knows it
	Hint     string
	CRLF     bool   // the stored value has CRLF; a browser sends LF, so editOf puts the CR back
	Opened   string // the fingerprint of Value; empty for a new key, whose field always counts as changed
	IsTrue   bool
	IsRoute  bool
	ReadOnly bool
}

const maxFields = 100

// draftOf returns the draft that the query opens, or nil.
func (v *visit) draftOf(name string, config ops.Config, back string) *draft {
	d := draft{Config: name, Rollback: v.query.Get("rollback"), Back: back}
	for _, key := range v.query["key"] {
		if _, exists := config.Entries[key]; !exists {
			key = strings.TrimSpace(key) // a person typed it, perhaps with spaces around
		}
		if key == "" || len(d.Fields) == maxFields || slices.ContainsFunc(d.Fields, func(f field) bool { return f.Key == key }) {
			continue
		}
		f := fieldOf(key, config.Entries[key].InEffect())
		if name == rollcall.RoutesConfig && !f.Secret {
			f = routeFieldOf(key, f.Entry)
		} else if f.Secret && encrypts(config) {
			f.Hint += " A new one is encrypted before it goes to Redis."
		}
		// Changing the recipients means encrypting every secret again. That takes a private key, and the console has none.
		f.ReadOnly = !v.who.MayWriteKey(name, key) || key == reserved.Recipients
		d.Fields = append(d.Fields, f)
	}
	if len(d.Fields) == 0 && d.Rollback == "" {
		return nil
	}
	d.MayWrite = v.who.MayWriteDraft(name, &d)
	return &d
}

// fingerprint lets a form say what a field held when it was opened, without sending that back.
func fingerprint(value string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(value))) }

var hints = map[string]string{
	"duration": "A duration with a unit, such as 250ms, 30s or 1h30m.",
	"time":     "A time with its zone, such as 2030-01-31 08:00:00+08:00.",
	"zone":     "A time zone, such as Europe/Paris or UTC.",
	"url":      "A URL, such as https://example.com/path.",
	"mode":     "A file mode, such as 0644.",
}

func fieldOf(key string, e ops.Entry) field {
	kind := strings.TrimPrefix(e.Type, "*")
	f := field{Key: key, Entry: e, Control: "line", Hint: hints[kind]}
	if strings.HasPrefix(kind, "[]") {
		f.Hint = "Items with commas between them, or a JSON array."
	}
	if breaks := strings.Count(e.Value, "\n"); breaks > 0 && breaks == strings.Count(e.Value, "\r\n") {
		f.Value, f.CRLF = strings.ReplaceAll(e.Value, "\r\n", "\n"), true
	}
	looksLikeJSON := strings.HasPrefix(f.Value, "{") || strings.HasPrefix(f.Value, "[")
	switch {
	case e.Secret:
		f.Control, f.Value, f.Hint = "secret", "", "A secret is never shown. Leave this empty to keep it."
	case !utf8.ValidString(f.Value) || strings.ContainsAny(f.Value, "\x00\r"):
		f.Control, f.Value, f.Hint = "none", "", "A browser would alter some bytes of this value. Change it with the command's config set."
	case strings.HasPrefix(kind, "json"), kind == "" && looksLikeJSON:
		f.Control = "json"
	case kind == "", kind == "bytes", isLong(f.Value):
		f.Control = "text"
	case e.Type == "bool":
		if isTrue, err := fields.ParseBool(strings.TrimSpace(f.Value)); err == nil {
			f.Control, f.IsTrue, f.Value = "bool", isTrue, strconv.FormatBool(isTrue)
		}
	}
	if (e.IsSet || e.Type != "") && f.Control != "secret" {
		f.Opened = fingerprint(f.Value)
	}
	return f
}
