package binder

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/fields"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
)

// A decoder makes snapshots of one struct type. It does not change once it is made.
type decoder struct {
	structType   reflect.Type
	fields       []fields.Field
	taggedSecret map[string]bool     // by key
	overrides    map[string]override // by key
	configs      []string            // the layers' names: its own, then the shared ones
	keyring      *encryption.Keyring // nil in a static binding
}

// A snapshot is the struct as one set of texts fills it, or why they do not. It does not change.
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
	config          string // the layer that has it; empty for the environment, a default or a static binding
}

type parsedField struct {
	source
	plain string // the text, decrypted
	value reflect.Value
	err   error
}

func newDecoder(spec Spec, keyring *encryption.Keyring) (*decoder, error) {
	list, err := fields.Of(spec.Struct)
	if err != nil {
		return nil, errs.Invalid(err)
	}
	d := &decoder{structType: spec.Struct, fields: list, taggedSecret: map[string]bool{}, configs: spec.Configs, keyring: keyring}
	for _, f := range list {
		d.taggedSecret[f.Key] = f.Secret
	}
	d.overrides, err = readOverrides(spec.EnvPrefix, list)
	return d, errs.Invalid(err)
}

// sourceOf looks a field up in the environment, the layers in order, and its default.
func (d *decoder) sourceOf(f *fields.Field, layers []model.Lookup) source {
	if o, isSet := d.overrides[f.Key]; isSet {
		return source{text: o.text}
	}
	for i, layer := range layers {
		if text, isSet := layer(f.Key); isSet {
			return source{text: text, config: d.configs[i]}
		}
	}
	return source{text: f.Default, missing: !f.HasDefault}
}

// decode decrypts and parses only the texts that no known snapshot has. If a known one has
// equal fields, the result shares its struct, and Validate does not run.
func (d *decoder) decode(layers []model.Lookup, isSecret func(key string) bool, known []*snapshot) *snapshot {
	s := &snapshot{fields: make([]parsedField, len(d.fields))}
	var faults []string
	for i := range d.fields {
		f := &d.fields[i]
		from := d.sourceOf(f, layers)
		from.secret = isSecret(f.Key) || from.isEncrypted()
		p := d.parse(i, from, known)
		if s.fields[i] = p; p.secret {
			s.secrets = append(s.secrets, p.plain, f.Default)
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
		if s.fields[field].source == from && !s.fields[field].lacksKey() {
			return s.fields[field]
		}
	}
	f, p := &d.fields[field], parsedField{source: from}
	if from.missing {
		p.err = fmt.Errorf("key %q has no value and no default; set it", f.Key)
		return p
	}
	if p.plain, p.err = d.plainText(f.Key, from); p.err == nil {
		p.value, p.err = f.Parse(p.plain, from.secret)
	}
	if p.err != nil {
		p.err = fmt.Errorf("key %q%s: %w", f.Key, d.originOf(f.Key, from), p.err)
	}
	return p
}

// originOf says where a value is from, unless that is the binding's own config, which is
// where the reader of an error looks first.
func (d *decoder) originOf(key string, from source) string {
	if o, overridden := d.overrides[key]; overridden {
		return ", from the environment variable " + o.variable
	}
	if from.config != "" && from.config != d.configs[0] {
		return fmt.Sprintf(", from shared config %q", from.config)
	}
	return ""
}

// origins is originOf for an error of Validate, which any field may have caused.
func (d *decoder) origins(s *snapshot) (text string) {
	var variables []string
	keysOf := map[string][]string{} // by config
	for i, f := range d.fields {
		if o, overridden := d.overrides[f.Key]; overridden {
			variables = append(variables, o.variable)
		}
		keysOf[s.fields[i].config] = append(keysOf[s.fields[i].config], f.Key)
	}
	if slices.Sort(variables); len(variables) > 0 {
		text = ", with " + strings.Join(variables, ", ") + " from the environment"
	}
	for _, config := range d.configs[1:] {
		if keys := keysOf[config]; len(keys) > 0 {
			text += fmt.Sprintf(", with %.200s from shared config %q", strings.Join(keys, ", "), config)
		}
	}
	return text
}

// equals reports whether other is good, and has the same values as s.
func (s *snapshot) equals(other *snapshot) bool {
	return other.err == nil && slices.EqualFunc(s.fields, other.fields, func(a, b parsedField) bool {
		// The texts come first, since DeepEqual is slow for a large table.
		return a.plain == b.plain || reflect.DeepEqual(a.value.Interface(), b.value.Interface())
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
			return nil, rejection(errs.Invalid(fmt.Errorf("in Validate%s: %w", d.origins(s), err)), s.secrets)
		}
	}
	return pointer.Interface(), nil
}
