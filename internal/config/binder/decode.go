package binder

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/config/fields"
	"github.com/rollcall/rollcall/internal/errs"
)

// A decoder makes snapshots of one struct type. It does not change once it is made.
type decoder struct {
	structType reflect.Type
	fields     []fields.Field
	overrides  map[string]override // by key
}

// A snapshot is what came of one attempt to fill the struct. It does not change.
type snapshot struct {
	value   any   // a pointer to the struct; nil if err is set
	err     error // wraps ErrRejected
	fields  []parsedField
	secrets []string // the secret texts, to keep out of messages
}

// A source is the text that a field is read from.
type source struct {
	text            string
	missing, secret bool
}

type parsedField struct {
	source
	value reflect.Value
	err   error
}

func newDecoder(structType reflect.Type, envPrefix string) (*decoder, error) {
	list, err := fields.Of(structType)
	if err != nil {
		return nil, errs.Invalid(err)
	}
	overrides, err := readOverrides(envPrefix, list)
	return &decoder{structType: structType, fields: list, overrides: overrides}, errs.Invalid(err)
}

// textOf looks a field up in the environment, the layers in order, and its default.
func (d *decoder) textOf(f *fields.Field, layers []texts) (text string, found bool) {
	if o, isSet := d.overrides[f.Key]; isSet {
		return o.text, true
	}
	for _, layer := range layers {
		if text, isSet := layer(f.Key); isSet {
			return text, true
		}
	}
	return f.Default, f.HasDefault
}

// decode parses only the texts that no known snapshot has. If a known one has
// equal fields, the result shares its struct, and Validate does not run.
func (d *decoder) decode(layers []texts, secret map[string]bool, known []*snapshot) *snapshot {
	s := &snapshot{fields: make([]parsedField, len(d.fields))}
	var faults []string
	for i := range d.fields {
		f := &d.fields[i]
		text, found := d.textOf(f, layers)
		p := d.parse(i, source{text: text, missing: !found, secret: f.Secret || secret[f.Key]}, known)
		if s.fields[i] = p; p.secret {
			s.secrets = append(s.secrets, text, f.Default)
		}
		if p.err != nil {
			faults = append(faults, p.err.Error())
		}
	}
	if len(faults) > 0 {
		s.err = rejection(errs.Invalid(errors.New(strings.Join(faults, "; "))), nil)
	} else if i := slices.IndexFunc(known, s.equals); i >= 0 {
		s.value = known[i].value
	} else {
		s.value, s.err = d.build(s)
	}
	return s
}

func (d *decoder) parse(field int, from source, known []*snapshot) parsedField {
	for _, s := range known {
		if s.fields[field].source == from {
			return s.fields[field]
		}
	}
	f, p := &d.fields[field], parsedField{source: from}
	if from.missing {
		p.err = fmt.Errorf("key %q has no value and no default; set it", f.Key)
		return p
	}
	p.value, p.err = f.Parse(from.text, from.secret)
	if o, overridden := d.overrides[f.Key]; p.err != nil && overridden {
		p.err = fmt.Errorf("key %q, from the environment variable %s: %w", f.Key, o.variable, p.err)
	} else if p.err != nil {
		p.err = fmt.Errorf("key %q: %w", f.Key, p.err)
	}
	return p
}

// equals reports whether other is good, and has the same values as s.
func (s *snapshot) equals(other *snapshot) bool {
	return other.err == nil && slices.EqualFunc(s.fields, other.fields, func(a, b parsedField) bool {
		// Equal texts spare a large table the comparison.
		return a.text == b.text || reflect.DeepEqual(a.value.Interface(), b.value.Interface())
	})
}

// build makes a new struct of s's fields, and validates it.
func (d *decoder) build(s *snapshot) (any, error) {
	pointer := reflect.New(d.structType)
	for i := range d.fields {
		d.fields[i].In(pointer.Elem()).Set(s.fields[i].value)
	}
	if v, ok := pointer.Interface().(interface{ Validate() error }); ok {
		if err := errs.Contain(v.Validate); err != nil {
			return nil, rejection(errs.Invalid(fmt.Errorf("in Validate%s: %w", d.mentionOverrides(), err)), s.secrets)
		}
	}
	return pointer.Interface(), nil
}

// rejection makes err match ErrRejected, and takes secrets out of its text.
func rejection(err error, secrets []string) error {
	if clean := fields.Redact(err.Error(), secrets); clean != err.Error() {
		err = &redactedError{clean, err}
	}
	return errs.Mark(errs.ErrRejected, err)
}

// A redactedError matches what its cause matches, but does not hand it out.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string        { return e.text }
func (e *redactedError) Is(target error) bool { return errors.Is(e.cause, target) }
