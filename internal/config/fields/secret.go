package fields

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const redacted = "[secret]"

var (
	quotation = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	word      = regexp.MustCompile(`[\pL\pN]+`)
	// password finds the password in a URL or a DSN, also in one that does not parse.
	password = regexp.MustCompile(`^(?:\w+://)?[^:@]*:(.+)@|(?i:password)=([^\s&;]+)`)
)

// A part of a secret that is shorter than shortPart is likely to occur inside other words,
// so it is redacted only where it is a word by itself.
const shortPart = 4

// Redact takes secret values out of a message that user code wrote. It finds a
// value as stored or trimmed; the parts that a program gets from one: a list's
// items, a JSON document's strings and a password; and any piece in quotes, which
// is how parsers cite what they refuse.
func Redact(message string, secrets []string) string {
	var forms []string
	for _, secret := range secrets {
		for _, part := range append(partsOf(trim(secret)), secret, trim(secret)) {
			if quoted := strconv.Quote(part); strings.TrimSpace(part) != "" {
				forms = append(forms, part, quoted[1:len(quoted)-1])
			}
		}
	}
	// Longest first, since a Replacer prefers earlier pairs. If a part were replaced first, the rest of the secret would stay.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs, words []string
	for _, quoted := range quotation.FindAllString(message, -1) {
		piece, _ := strconv.Unquote(quoted)
		if piece != "" && slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(secret, piece) }) {
			pairs = append(pairs, quoted, `"`+redacted+`"`)
		}
	}
	for _, form := range forms {
		if len(form) < shortPart && word.FindString(form) == form {
			words = append(words, form)
		} else if strings.Contains(message, form) {
			pairs = append(pairs, form, redacted)
		}
	}
	return word.ReplaceAllStringFunc(strings.NewReplacer(pairs...).Replace(message), func(w string) string {
		if slices.Contains(words, w) {
			return redacted
		}
		return w
	})
}

func partsOf(secret string) []string {
	var document any
	if json.Unmarshal([]byte(secret), &document) == nil {
		return stringsIn(document)
	}
	parts, _ := splitList(secret)
	if found := password.FindStringSubmatch(secret); found != nil {
		decoded, _ := url.PathUnescape(found[1] + found[2])
		parts = append(parts, found[1]+found[2], decoded)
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
