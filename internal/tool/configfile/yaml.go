package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/spelling"
)

// ParseYAML returns the root of a file's one document. It refuses repeated keys, unknown
// tags and whatever would take long to read, and names the common slips of typing.
func ParseYAML(text string) (*yaml.Node, error) {
	if isFenced(text) {
		return nil, errors.New(codeFence)
	}
	if err := checkYAMLSize(text); err != nil {
		return nil, err
	}
	root, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	return root, checkTree(root)
}

func (r *reader) readYAML(text string) error {
	root, err := ParseYAML(text)
	if err != nil {
		return err
	}
	if root.Kind != yaml.MappingNode {
		return errorAt(root.Line, `it is not a YAML mapping of "key: value" lines; to store a table, use config set --file`)
	}
	return r.yamlGroup(root, "")
}

// onlyDocument passes over empty documents, such as a final --- makes.
func onlyDocument(text string) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errNoKeys
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, text)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, errorAt(document.Line, "a second YAML document starts; put each in a file of its own")
		default:
			root = document.Content[0]
		}
	}
}

// syntaxError rewords the library's messages that cite the text.
func syntaxError(err error, text string) error {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errors.New("bad YAML")
	}
	if line, cause := yamlSlip(fault, text); cause != "" {
		return fmt.Errorf("bad YAML at line %d: %s", line, cause)
	}
	cause := fault.Message
	switch {
	case strings.HasPrefix(cause, "unknown anchor"):
		cause = "an alias has no anchor; put a value that starts with * in quotes"
	case strings.HasPrefix(fault.ContextMsg, "while scanning an alias"):
		cause = "an alias has no name; put a value that starts with * in quotes"
	case fault.Stage == yaml.ResolverStage, strings.HasSuffix(cause, "in a YAML tag"):
		cause = unknownTag
	case strings.HasSuffix(cause, "cannot start any token"):
		cause += "; indent with spaces, not tabs, and put a value that starts with @, % or ` in quotes"
	case fault.ContextMsg != "" && fault.ContextMark.Line != fault.Mark.Line:
		cause += fmt.Sprintf(", %s from line %d", fault.ContextMsg, fault.ContextMark.Line)
	}
	if fault.Mark.Line == 0 {
		return fmt.Errorf("bad YAML: %s", cause)
	}
	return fmt.Errorf("bad YAML at line %d, column %d: %s", fault.Mark.Line, fault.Mark.Column, cause)
}

func (r *reader) yamlGroup(mapping *yaml.Node, prefix string) error {
	for _, m := range MembersOf(mapping) {
		if err := r.yamlMember(m.Line, prefix+m.Name, m.Value); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) yamlMember(line int, key string, value *yaml.Node) error {
	if err := limits.CheckName("key", key); err != nil {
		return errorAt(line, "%w", err)
	}
	typeName, isKey := r.opts.Declared[key]
	switch isMapping := value.Kind == yaml.MappingNode; {
	case isNull(value) && !isKey && r.isGroup(key): // all its keys are commented out
		return nil
	case isNull(value):
		return errorAt(line, `key %q is null; write "" for an empty value, put text such as null or #1 in quotes, or leave the key out`, key)
	case !isKey && r.isGroup(key) && value.Line > line && isTightMember(value):
		return errorAt(value.Line, tightColon)
	case value.Kind == yaml.ScalarNode:
		return r.add(line, key, value.Value)
	case isMapping && r.nesting(key) == AsKeys:
		return r.yamlGroup(value, key+".")
	case isMapping && r.nesting(key) == Unsettled:
		return errorAt(line, "no binding declares %q%s, so %w", key, r.suggestion(key), ErrAmbiguous)
	case isKey && !isDocument(typeName) && !isList(typeName):
		return errorAt(line, "key %q takes a single %s, not a list or a mapping; put a value that starts with [, { or - in quotes", key, typeName)
	}
	w := newJSONWriter(isList(typeName))
	w.write(value)
	return r.add(line, key, w.String())
}

// suggestion names the declared key or group that name may be a slip for.
func (r *reader) suggestion(name string) string {
	var known []string
	for _, key := range r.declared {
		parts := strings.Split(key, ".")
		known = append(known, strings.Join(parts[:min(len(parts), strings.Count(name, ".")+1)], "."))
	}
	if nearest := spelling.Nearest(name, known); nearest != "" {
		return fmt.Sprintf(" (did you mean %q?)", nearest)
	}
	return ""
}

// A jsonWriter makes compact JSON of a YAML value. An unquoted scalar becomes a
// number or a bool only if JSON has it as one, so 1.10, 007 and no keep their text.
type jsonWriter struct {
	bytes.Buffer
	strings *json.Encoder
	isList  bool // its items are parsed from their text, so True need not become true
}

func newJSONWriter(isList bool) *jsonWriter {
	w := &jsonWriter{isList: isList}
	w.strings = json.NewEncoder(&w.Buffer)
	w.strings.SetEscapeHTML(false)
	return w
}

var jsonLiteral = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$`)

func (w *jsonWriter) write(n *yaml.Node) {
	switch {
	case w.Len() > limits.ValueBytes: // it will be refused
	case n.Kind == yaml.MappingNode:
		w.WriteByte('{')
		for i, m := range MembersOf(n) {
			w.separate(i)
			w.quote(m.Name)
			w.WriteByte(':')
			w.write(m.Value)
		}
		w.WriteByte('}')
	case n.Kind == yaml.SequenceNode:
		w.WriteByte('[')
		for i, item := range n.Content {
			w.separate(i)
			w.write(target(item))
		}
		w.WriteByte(']')
	case isNull(n):
		w.WriteString("null")
	case n.ShortTag() == "!!bool" && !w.isList && jsonLiteral.MatchString(strings.ToLower(n.Value)):
		w.WriteString(strings.ToLower(n.Value))
	case (n.Style == 0 || n.ShortTag() != "!!str") && jsonLiteral.MatchString(n.Value):
		w.WriteString(n.Value)
	default:
		w.quote(n.Value)
	}
}

func (w *jsonWriter) separate(index int) {
	if index > 0 {
		w.WriteByte(',')
	}
}

func (w *jsonWriter) quote(text string) {
	_ = w.strings.Encode(text) // a string to a buffer cannot fail
	w.Truncate(w.Len() - len("\n"))
}
