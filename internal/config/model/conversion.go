package model

import (
	"maps"
	"strings"

	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/wire"
)

// HasRecipientsKey reports whether the config has ever been encrypted. The key's mark
// stays for good, also if a released client deletes its value.
func (c *Config) HasRecipientsKey() bool {
	return c.marked[reserved.Recipients] || c.Values[reserved.Recipients].IsSet
}

// A Conversion gives another stored form of a key's value, such as the encrypted one.
type Conversion func(key, text string) (string, error)

// entry converts the old values in a history entry. A corrupt one stays as it is.
func (convert Conversion) entry(text string) (_ string, err error) {
	items, ok := wire.Unpack(text)
	if !ok || len(items)%3 != 2 {
		return text, nil
	}
	for i := 2; i < len(items) && err == nil; i += 3 {
		if op, key, old := items[i], items[i+1], items[i+2]; op != "add" {
			items[i+2], err = convert(key, old)
		}
	}
	return wire.Pack(items...), err
}

// Converted returns, by field, the entries in which convert changes a value.
func (h History) Converted(convert Conversion) (map[string]string, error) {
	changed := map[string]string{}
	for field, old := range h.Entries {
		revision, isEntry := strings.CutPrefix(field, "r:")
		if !isEntry || wire.Integer(revision) > h.Config.Revision {
			continue
		}
		entry, err := convert.entry(old)
		if err != nil {
			return nil, err
		}
		if entry != old {
			changed[field] = entry
		}
	}
	return changed, nil
}

// A ConversionFor returns the Conversion of what is written back to a config, or nil for none.
type ConversionFor func(name string, merged *Config) Conversion

// ConvertedWriteBack is [Merge.WriteBack] with all the values that it sends converted,
// those in its history entries too.
func (m *Merge) ConvertedWriteBack(token, name string, conversionFor ConversionFor) (_ WriteBack, err error) {
	w, convert := m.WriteBack(token), conversionFor(name, m.merged)
	if convert == nil {
		return w, nil
	}
	w.Result.Values = maps.Clone(w.Result.Values)
	for _, key := range m.changed {
		if value := w.Result.Values[key]; value.IsSet {
			if value.Text, err = convert(key, value.Text); err != nil {
				return w, err
			}
			w.Result.Values[key] = value
		}
	}
	w.SetFields, w.DeleteFields = m.fields(w.Result)
	for i, entry := range w.History {
		text, err := convert.entry(entry.Text)
		if err != nil {
			return w, err
		}
		w.History[i] = HistoryEntry{text, entry.Size + len(text) - len(entry.Text)}
	}
	return w, nil
}
