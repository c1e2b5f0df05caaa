package binder

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/rollcall/rollcall/internal/config/fields"
)

// An override is a key's value from the environment.
type override struct{ variable, text string }

// readOverrides looks up each key's variable. Other variables with the prefix are ignored.
func readOverrides(prefix string, list []fields.Field) (map[string]override, error) {
	if prefix == "" {
		return nil, nil
	}
	overrides, keyOf := map[string]override{}, map[string]string{}
	for _, f := range list {
		variable := prefix + strings.Map(variableRune, f.Key)
		text, isSet := os.LookupEnv(variable)
		if !isSet {
			continue
		}
		if other, taken := keyOf[variable]; taken {
			return nil, fmt.Errorf("the environment variable %s could mean key %q or key %q; unset it, or rename one of them", variable, other, f.Key)
		}
		overrides[f.Key], keyOf[variable] = override{variable, text}, f.Key
	}
	return overrides, nil
}

func variableRune(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) {
		return unicode.ToUpper(r)
	}
	return '_'
}
