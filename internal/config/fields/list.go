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

func isArray(text string) bool {
	return strings.HasPrefix(trim(text), "[") && !bracketedIPv6.MatchString(trim(text))
}

func splitList(text string) ([]string, error) {
	trimmed := trim(text)
	if isArray(text) {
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
	if err := decodeJSON(text, reflect.ValueOf(&raw).Elem()); err != nil {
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
