package fields

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"
)

func listParser(t reflect.Type, item parser) parser {
	return func(text string) (reflect.Value, error) {
		texts, err := splitList(text)
		if err != nil {
			return reflect.Value{}, err
		}
		list := reflect.MakeSlice(t, len(texts), len(texts))
		for i, text := range texts {
			value, err := item(text)
			if err != nil {
				return reflect.Value{}, fmt.Errorf("item %d: %w", i+1, err)
			}
			list.Index(i).Set(value)
		}
		return list, nil
	}
}

// bracketedIPv6 tells "[::1]:80,[::2]:80" from a JSON array.
var bracketedIPv6 = regexp.MustCompile(`^\[[0-9A-Fa-f]*:`)

func splitList(text string) ([]string, error) {
	trimmed := trim(text)
	if strings.HasPrefix(trimmed, "[") && !bracketedIPv6.MatchString(trimmed) {
		return splitArray(text)
	}
	if trimmed == "" {
		return nil, nil
	}
	if !utf8.ValidString(trimmed) {
		return nil, errors.New("the list is not UTF-8; save it as UTF-8")
	}
	items := strings.Split(strings.TrimSuffix(trimmed, ","), ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
		if items[i] == "" || strings.ContainsAny(items[i], "\r\n") {
			return nil, fmt.Errorf("item %d is empty or has a line break; put one comma between items, or write a JSON array", i+1)
		}
		if strings.HasPrefix(items[i], `"`) {
			return nil, fmt.Errorf(`item %d is in quotes; leave them out, or write a JSON array: ["a", "b"]`, i+1)
		}
	}
	return items, nil
}

func splitArray(text string) ([]string, error) {
	var raw []json.RawMessage
	if err := decodeJSON(text, &raw); err != nil {
		return nil, err
	}
	items := make([]string, len(raw))
	for i, item := range raw {
		switch item[0] {
		case '"':
			if err := json.Unmarshal(item, &items[i]); err != nil {
				return nil, err
			}
		case 'n', '[', '{':
			return nil, fmt.Errorf("item %d is null, an array or an object; write a single value", i+1)
		default:
			items[i] = string(item)
		}
	}
	return items, nil
}

// documentParser reads JSON that starts with opener, or with anything if opener is 0.
func documentParser(t reflect.Type, opener byte) parser {
	return func(text string) (reflect.Value, error) {
		value := reflect.New(t)
		switch trimmed := trim(text); {
		case trimmed == "", trimmed == "null":
			return value, errors.New("a JSON document cannot be empty or null; write [] or {} for one without content")
		case opener != 0 && trimmed[0] != opener && utf8.ValidString(trimmed):
			return value, fmt.Errorf("this JSON document must start with %q", opener)
		}
		return value.Elem(), decodeJSON(text, value.Interface())
	}
}

// decodeJSON is json.Unmarshal with the place of a fault as line and column.
func decodeJSON(text string, into any) error {
	text = strings.TrimPrefix(text, "\ufeff")
	if !utf8.ValidString(text) {
		// encoding/json would put U+FFFD in place of the bytes without a word.
		return errors.New("the JSON is not UTF-8; save it as UTF-8")
	}
	err := json.Unmarshal([]byte(text), into)
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mismatch.Offset
	} else {
		return err
	}
	before := text[:min(max(int(offset)-1, 0), len(text))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Errorf("bad JSON at line %d, column %d: %w", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1, err)
}
