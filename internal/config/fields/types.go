package fields

import (
	"encoding"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"reflect"
	"strings"
	"time"
)

// A parser makes a new value of one type from text.
type parser func(text string) (reflect.Value, error)

// run contains a panic in a type's own Unmarshal method. For a secret it drops
// the cause, which may quote any part of the text.
func (p parser) run(text, typeName string, secret bool) (value reflect.Value, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("parsing panicked: %v", r)
		}
		if err != nil && secret {
			err = fmt.Errorf("the secret value does not parse as %s", typeName)
		}
	}()
	return p(text)
}

var (
	durationType     = reflect.TypeFor[time.Duration]()
	timeType         = reflect.TypeFor[time.Time]()
	releasedTimeType = reflect.TypeFor[releasedTime]()
	zoneType         = reflect.TypeFor[*time.Location]()
	urlType          = reflect.TypeFor[url.URL]()
	modeType         = reflect.TypeFor[fs.FileMode]()
	textUnmarshaler  = reflect.TypeFor[encoding.TextUnmarshaler]()
	jsonUnmarshaler  = reflect.TypeFor[json.Unmarshaler]()
)

// parserFor returns the parser of t and the name under which t is declared in Redis.
// A writer tests a value with its own parser for that name, and may be of an earlier
// release. So a type that comes to take more texts needs a new name, or such a writer refuses them.
func parserFor(t reflect.Type) (parser, string, error) {
	if t == zoneType {
		return orDocument(t, trimmedParser(t, setZone)), "*zone", nil
	}
	if t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer {
		elem, name, err := parserFor(t.Elem())
		return optionalParser(t, elem, name), "*" + name, err
	}
	if p, name := scalarParser(t); p != nil {
		return p, name, nil
	}
	if reflect.PointerTo(t).Implements(jsonUnmarshaler) {
		return documentParser(t, 0), "json", nil
	}
	switch t.Kind() {
	case reflect.Slice:
		if p, name := sliceParser(t); p != nil {
			return p, name, nil
		}
		return documentParser(t, '['), "json array", nil
	case reflect.Array:
		return documentParser(t, '['), "json array", nil
	case reflect.Struct, reflect.Map:
		return documentParser(t, '{'), "json object", nil
	default:
		return nil, "", fmt.Errorf("type %v cannot be read from text", t)
	}
}

// sliceParser returns nil unless t holds bytes, scalars or pointers to scalars.
func sliceParser(t reflect.Type) (parser, string) {
	item := t.Elem()
	if item == reflect.TypeFor[byte]() {
		return verbatimParser(t), "bytes"
	}
	switch item {
	case zoneType:
		return orDocument(t, listParser(t, trimmedParser(item, setZone))), "[]zone"
	case urlType:
		return orDocument(t, listParser(t, trimmedParser(item, setURL))), "[]url"
	case reflect.PointerTo(urlType):
		return orDocument(t, listParser(t, pointerParser(item, trimmedParser(urlType, setURL)))), "[]url"
	}
	if item.Kind() == reflect.Pointer {
		if p, name := scalarParser(item.Elem()); p != nil {
			return listParser(t, pointerParser(item, p)), "[]" + name
		}
	}
	if p, name := scalarParser(item); p != nil {
		return listParser(t, p), "[]" + name
	}
	return nil, ""
}

func pointerParser(t reflect.Type, elem parser) parser {
	return func(text string) (reflect.Value, error) {
		value, err := elem(text)
		if err != nil {
			return value, err
		}
		pointer := reflect.New(t.Elem())
		pointer.Elem().Set(value)
		return pointer.Convert(t), nil
	}
}

// optionalParser is for a pointer, and reads blank text as nil. For a *string, blank text is a value.
func optionalParser(t reflect.Type, elem parser, elemName string) parser {
	present := pointerParser(t, elem)
	return func(text string) (reflect.Value, error) {
		if elemName != "string" && trim(text) == "" {
			return reflect.Zero(t), nil
		}
		return present(text)
	}
}

// declaredParsers has, for each declared name, a parser that takes the same texts. Only the
// program that declared "text" or "zone" can tell what it takes, so those are absent.
var declaredParsers = func() map[string]parser {
	types := []reflect.Type{reflect.TypeFor[json.RawMessage](), reflect.TypeFor[[]json.RawMessage](), reflect.TypeFor[struct{}]()}
	for _, zero := range []any{
		"", false, 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		float32(0), float64(0), time.Duration(0), time.Time{}, releasedTime{}, fs.FileMode(0), url.URL{},
	} {
		types = append(types, reflect.TypeOf(zero), reflect.SliceOf(reflect.PointerTo(reflect.TypeOf(zero))))
	}
	parsers := map[string]parser{}
	for _, t := range types {
		p, name, _ := parserFor(t)
		parsers[name], parsers["*"+name] = p, optionalParser(reflect.PointerTo(t), p, name)
	}
	return parsers
}()

// Check reports why text cannot be a value of the declared type. It accepts any
// text for a type that it does not know.
func Check(typeName, text string, secret bool) (err error) {
	if p, known := declaredParsers[strings.Replace(typeName, "[]text", "[]string", 1)]; known {
		_, err = p.run(text, typeName, secret)
	}
	return err
}

// DisplayName returns a declared type's name as people and tools are shown it:
// a time.Time is "time", whichever version declared it.
func DisplayName(typeName string) string {
	return strings.Replace(typeName, "timestamp", "time", 1)
}
