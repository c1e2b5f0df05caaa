package fields

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Redact takes secret values out of a message that user code wrote. It finds a
// value as stored, trimmed or quoted, and the parts that a program gets from
// one: a list's items, a JSON document's strings and a URL's password.
func Redact(message string, secrets []string) string {
	var forms []string
	for _, secret := range secrets {
		for _, part := range append(partsOf(trim(secret)), secret, trim(secret)) {
			if quoted := strconv.Quote(part); strings.TrimSpace(part) != "" {
				forms = append(forms, part, quoted[1:len(quoted)-1])
			}
		}
	}
	// A Replacer prefers earlier pairs, and a part must not split the whole.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		if strings.Contains(message, form) {
			pairs = append(pairs, form, "[secret]")
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

func partsOf(secret string) []string {
	var document any
	if json.Unmarshal([]byte(secret), &document) == nil {
		return stringsIn(document)
	}
	parts, _ := splitList(secret)
	if u, err := url.Parse(secret); err == nil {
		password, _ := u.User.Password()
		parts = append(parts, password)
	}
	return parts
}

func stringsIn(document any) (found []string) {
	switch v := document.(type) {
	case string:
		return []string{v}
	case []any:
		for _, item := range v {
			found = append(found, stringsIn(item)...)
		}
	case map[string]any:
		for _, item := range v {
			found = append(found, stringsIn(item)...)
		}
	}
	return found
}
