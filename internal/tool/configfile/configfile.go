// Package configfile reads a config's keys from a JSON, YAML or Java properties
// file, and writes them as YAML. Its errors give a line and a key but never a
// value, which may be secret.
package configfile

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/limits"
)

// A Format is the syntax of a file.
type Format string

// The formats that Read takes.
const (
	JSON       Format = "json"
	YAML       Format = "yaml"
	Properties Format = "properties"
)

// ParseFormat returns the format with this name or extension.
func ParseFormat(name string) (Format, error) {
	switch format := Format(strings.ToLower(name)); format {
	case JSON, YAML, Properties:
		return format, nil
	case "yml":
		return YAML, nil
	}
	return "", fmt.Errorf("format %s is not json, yaml or properties", limits.Quote(name))
}

// FormatOf goes by a file's extension. Any that it does not know means JSON.
func FormatOf(path string) Format {
	if format, err := ParseFormat(strings.TrimPrefix(filepath.Ext(path), ".")); err == nil {
		return format
	}
	return JSON
}

// Nesting says what becomes of a nested mapping.
type Nesting int

// With db: {url: x}, AsKeys sets db.url, and AsJSON sets db to {"url":"x"}.
const (
	Unsettled Nesting = iota
	AsKeys
	AsJSON
)

// ErrAmbiguous is wrapped by the error for a YAML mapping whose nesting is Unsettled.
var ErrAmbiguous = errors.New("it could be a group of keys or one JSON value")

// Options say how to read nested mappings.
type Options struct {
	Declared map[string]string // the type of each key that a binding declares
	Nested   Nesting           // for a mapping that is neither such a key nor a group of them
}

// A File is what Read found.
type File struct {
	Values     map[string]string
	KeptAsJSON []string // keys of JSON objects that were kept whole only because nesting was Unsettled
	Quoted     []string // keys of properties whose values keep the quotes around them, as in Java
	Warnings   []string // what was read by the format's rules, but may not be meant; each names its line
}

// Read takes text in UTF-8, with its final line breaks: in YAML they can be part of a value.
func Read(text string, format Format, opts Options) (File, error) {
	if isFenced(text) {
		return File{}, errors.New(codeFence)
	}
	r := &reader{
		opts: opts, declared: slices.Sorted(maps.Keys(opts.Declared)),
		file: File{Values: map[string]string{}}, lines: map[string]int{},
	}
	var err error
	switch format {
	case YAML:
		err = r.readYAML(text)
	case Properties:
		err = r.readProperties(text)
	default:
		err = r.readJSON(text)
	}
	if err != nil {
		return File{}, err
	}
	return r.file, nil
}

// errNoKeys keeps a file of comments from unsetting everything.
var errNoKeys = errors.New("it has no keys")

// A reader collects the keys of one file.
type reader struct {
	opts     Options
	declared []string // sorted
	file     File
	lines    map[string]int // where each key was found
	bytes    int
}

func (r *reader) add(line int, key, value string) error {
	if err := limits.CheckName("key", key); err != nil {
		return errorAt(line, "%w", err)
	}
	if first, repeated := r.lines[key]; repeated {
		return errRepeated(line, key, first)
	}
	r.file.Values[key], r.lines[key] = value, line
	r.bytes += len(value)
	switch {
	case !limits.ValueFits(value):
		return errorAt(line, "key %q is too large; the limit is %d MiB for a value", key, limits.ValueBytes>>20)
	case r.bytes > limits.ConfigBytes:
		return errorAt(line, "the values so far are too large; the limit is %d MiB for a config", limits.ConfigBytes>>20)
	case len(r.lines) > limits.ConfigKeys:
		return errorAt(line, "there are too many keys; the limit is %d", limits.ConfigKeys)
	}
	return nil
}

// nesting decides for a mapping found at key.
func (r *reader) nesting(key string) Nesting {
	typeName, isKey := r.opts.Declared[key]
	switch {
	case r.isGroup(key) && !isDocument(typeName):
		return AsKeys
	case isKey:
		return AsJSON
	}
	return r.opts.Nested
}

// isGroup reports whether a declared key starts with name and a dot.
func (r *reader) isGroup(name string) bool {
	i, _ := slices.BinarySearch(r.declared, name+".")
	return i < len(r.declared) && strings.HasPrefix(r.declared[i], name+".")
}

func isDocument(typeName string) bool { return strings.Contains(typeName, "json") }
func isList(typeName string) bool     { return strings.Contains(typeName, "[]") }

func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}

func errRepeated(line int, key string, first int) error {
	return errorAt(line, "key %s is there twice, first at line %d", limits.Quote(key), first)
}
