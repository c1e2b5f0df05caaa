package binder

import "github.com/rollcall/rollcall/internal/config/model"

// texts looks a key up among the values that one layer sets.
type texts func(key string) (text string, isSet bool)

func noTexts(string) (string, bool) { return "", false }

func textsIn(config *model.Config) texts {
	return func(key string) (string, bool) {
		value := config.Values[key]
		return value.Text, value.IsSet
	}
}

// with returns t as it is after a change.
func (t texts) with(change *model.Change) texts {
	deleted := make(map[string]bool, len(change.Delete))
	for _, key := range change.Delete {
		deleted[key] = true
	}
	return func(key string) (string, bool) {
		if text, isSet := change.Set[key]; isSet || deleted[key] {
			return text, isSet
		}
		return t(key)
	}
}

func differ(a, b texts, key string) bool {
	textA, inA := a(key)
	textB, inB := b(key)
	return inA != inB || textA != textB
}
