// Package fields reads the config tags of a struct and parses text into its
// fields. It knows nothing of Redis.
package fields

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

// A Field is one key of a config struct.
type Field struct {
	Key        string // with the keys of its groups: "db.url"
	Type       string // a name that Check understands
	Default    string
	HasDefault bool
	Secret     bool

	goType reflect.Type
	index  []int
	parse  parser
}

// Parse converts text to the field's type. With secret, or for a secret field,
// the error does not reveal text.
func (f *Field) Parse(text string, secret bool) (reflect.Value, error) {
	return f.parse.run(text, f.Type, secret || f.Secret)
}

// In returns the field within root, an addressable struct, and allocates the
// groups on the way to it.
func (f *Field) In(root reflect.Value) reflect.Value {
	for _, i := range f.index {
		if root.Kind() == reflect.Pointer {
			if root.IsNil() {
				root.Set(reflect.New(root.Type().Elem()))
			}
			root = root.Elem()
		}
		root = root.Field(i)
	}
	return root
}

// Of lists the keys of a struct type. Its error names every mistake in the struct.
func Of(t reflect.Type) ([]Field, error) {
	name := cmp.Or(t.Name(), "this "+t.Kind().String()) // an unnamed struct prints with its tags, secret defaults too
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is not a struct", name)
	}
	w := walker{owners: map[string]string{}}
	w.walk(t, group{})
	if len(w.mistakes) > 0 {
		return nil, fmt.Errorf("in %s: %s", name, strings.Join(w.mistakes, "; "))
	}
	if len(w.fields) == 0 {
		return nil, fmt.Errorf("%s has no field with a config tag", name)
	}
	return w.fields, nil
}

type walker struct {
	fields   []Field
	owners   map[string]string // key to the Go name of the field that has it
	mistakes []string
}

// group is what a struct hands down to its fields.
type group struct {
	keyPrefix, namePrefix string
	options
	index     []int
	enclosing []reflect.Type
}

func (w *walker) walk(t reflect.Type, g group) {
	g.enclosing = append(slices.Clip(g.enclosing), t)
	for i := range t.NumField() {
		if err := w.field(t.Field(i), g); err != nil {
			w.mistakes = append(w.mistakes, fmt.Sprintf("field %s%s: %v", g.namePrefix, t.Field(i).Name, err))
		}
	}
}

func (w *walker) field(sf reflect.StructField, g group) error {
	tag, tagged := sf.Tag.Lookup("config")
	fallback, hasDefault := sf.Tag.Lookup("default")
	inner, isGroup := groupType(sf.Type, nil)
	name := g.namePrefix + sf.Name
	g.namePrefix, g.index = name+".", append(slices.Clip(g.index), sf.Index[0])

	switch {
	case !tagged && strings.Contains(" "+string(sf.Tag), " config:"):
		return errors.New(`its tag is malformed; write config:"key"`)
	case tag == "-", !tagged && (!sf.Anonymous || !isGroup):
		return nil
	case !sf.IsExported() && (!sf.Anonymous || !isGroup || sf.Type.Kind() == reflect.Pointer):
		return errors.New("it is unexported, so it cannot be set")
	case !hasDefault && strings.Contains(string(sf.Tag), " default:"):
		return errors.New(`its tag is malformed; write default:"text"`)
	}

	var key string
	if tagged {
		own, opts, err := splitTag(tag)
		if err != nil {
			return err
		}
		key = g.keyPrefix + own
		g.keyPrefix, g.secret, g.strict = key+".", g.secret || opts.secret, g.strict || opts.strict
	}
	switch {
	case !isGroup:
		return w.leaf(name, g.strict, Field{Key: key, Default: fallback, HasDefault: hasDefault, Secret: g.secret, goType: sf.Type, index: g.index})
	case hasDefault:
		return errors.New("a group takes no default; give one to each of its fields")
	case slices.Contains(g.enclosing, inner):
		return errors.New("a group cannot contain itself")
	}
	w.walk(inner, g)
	return nil
}

func (w *walker) leaf(name string, strict bool, f Field) error {
	err := limits.CheckName("key", f.Key)
	if err != nil {
		return err
	}
	if other, taken := w.owners[f.Key]; taken {
		return fmt.Errorf("key %q is also used by field %s", f.Key, other)
	}
	w.owners[f.Key] = name
	if f.parse, f.Type, err = parserFor(f.goType); err != nil {
		return fmt.Errorf("key %q: %w", f.Key, err)
	}
	if strict && isDocument(f.Type) {
		f.parse = strictParser(f.goType, f.parse)
	}
	if f.HasDefault {
		if _, err := f.Parse(f.Default, false); err != nil {
			return fmt.Errorf("key %q: bad default: %w", f.Key, err)
		}
	}
	w.fields = append(w.fields, f)
	return nil
}

// options are what follows the key in a tag.
type options struct{ secret, strict bool }

func splitTag(tag string) (key string, opts options, err error) {
	parts := strings.Split(tag, ",")
	for _, option := range parts[1:] {
		switch strings.TrimSpace(option) {
		case "secret":
			opts.secret = true
		case "strict":
			opts.strict = true
		default:
			return "", opts, fmt.Errorf("unknown tag option %q; there are secret and strict", option)
		}
	}
	key = strings.TrimSpace(parts[0])
	return key, opts, limits.CheckName("key", key)
}

// groupType returns the struct that t is or points to, and whether that has
// tagged fields, its own or embedded.
func groupType(t reflect.Type, seen []reflect.Type) (reflect.Type, bool) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || slices.Contains(seen, t) {
		return t, false
	}
	for sf := range t.Fields() {
		if _, tagged := sf.Tag.Lookup("config"); tagged {
			return t, true
		}
		if sf.Anonymous {
			if _, ok := groupType(sf.Type, append(seen, t)); ok {
				return t, true
			}
		}
	}
	return t, false
}
