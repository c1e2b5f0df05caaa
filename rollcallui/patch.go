package rollcallui

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"unicode/utf8"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

type patch struct {
	Set     assignments `json:"set"`
	Delete  keyList     `json:"delete"`
	Secrets keyList     `json:"secrets"`
	Comment string      `json:"comment"`
}

var errTooManyKeys = errors.New("it has too many keys; the limit is 10,000")

// A keyList stops reading at the limit, where a plain slice would take several times the body's size.
type keyList []string

func (l *keyList) UnmarshalJSON(array []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(array))
	if open, _ := decoder.Token(); open != nil && open != json.Delim('[') {
		return errors.New(`"delete" and "secrets" are arrays of keys`)
	}
	for *l = nil; decoder.More(); {
		var key string
		if err := decoder.Decode(&key); err != nil {
			return err
		}
		if *l = append(*l, key); len(*l) > limits.ConfigKeys {
			return errTooManyKeys
		}
	}
	return nil
}

// assignments take a JSON string as the text that it holds, and any other value as it was written.
type assignments map[string]string

func (a *assignments) UnmarshalJSON(object []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open == nil {
		return nil
	} else if open != json.Delim('{') {
		return errors.New(`"set" is not an object`)
	}
	if *a == nil {
		*a = assignments{}
	}
	for decoder.More() { // the caller has checked the syntax
		token, _ := decoder.Token()
		key, _ := token.(string)
		var raw json.RawMessage
		_ = decoder.Decode(&raw)
		if _, twice := (*a)[key]; twice {
			return fmt.Errorf("key %s is set twice", limits.Quote(key))
		}
		text := string(raw)
		if text == "null" {
			return fmt.Errorf(`key %s is null; to unset it, list it in "delete"`, limits.Quote(key))
		}
		if raw[0] == '"' {
			_ = json.Unmarshal(raw, &text)
		}
		if (*a)[key] = text; len(*a) > limits.ConfigKeys {
			return errTooManyKeys
		}
	}
	return nil
}

func readPatch(r *http.Request) (p patch, err error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return p, bodyError(err)
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&p)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok { // its own text quotes a character, which may be part of a secret
		err = fmt.Errorf("bad JSON at byte %d", syntax.Offset)
	}
	switch {
	case !utf8.Valid(body):
		err = errors.New("it is not UTF-8")
	case err == nil && len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0:
		err = errors.New("there is more after its end")
	case err == nil:
		return p, nil
	}
	return p, failure(http.StatusBadRequest, `the body must be like {"set": {"key": "value"}, "delete": ["key"], "comment": "why"}: %.500v`, err)
}

var configTag = regexp.MustCompile(`^(?:W/)?"?([^"]+)~[0-9a-f]{16}"?$`)

// versionOf returns the version in If-Match, or "" if the write is for any version.
func versionOf(r *http.Request) (string, error) {
	tag := r.Header.Get("If-Match")
	if _, given := r.Header["If-Match"]; !given || tag == "*" {
		return "", nil
	}
	found := configTag.FindStringSubmatch(tag)
	if found == nil {
		return "", failure(http.StatusPreconditionFailed, "If-Match is not the ETag of a GET of this config")
	}
	return found[1], nil
}

func (c *console) patchConfig(w http.ResponseWriter, r *http.Request) error {
	version, err := versionOf(r)
	if err != nil {
		return err
	}
	p, err := readPatch(r)
	if err != nil {
		return err
	}
	ctx, cancel := writeContext(r)
	defer cancel()
	req := ops.Request{Config: r.PathValue("name"), Change: rollcall.Change{
		Set: p.Set, Delete: p.Delete, Secrets: p.Secrets, IfVersion: version, Author: userOf(r).Name, Comment: p.Comment,
	}}
	var result ops.Result
	err = c.tryWrite(ctx, func() (err error) {
		result, err = c.op.Write(ctx, req)
		return err
	})
	c.source.forgetUnmasked(req)
	switch {
	case err == nil:
		sendJSON(w, http.StatusOK, encode(result))
	case errors.Is(err, rollcall.ErrRejected):
		sendJSON(w, statusOf(err), encode(struct {
			errorBody
			ops.Result
		}{errorBody{message(err)}, result}))
	case errors.Is(err, rollcall.ErrConflict):
		return failure(http.StatusPreconditionFailed, "%w", err)
	default:
		return err
	}
	return nil
}
