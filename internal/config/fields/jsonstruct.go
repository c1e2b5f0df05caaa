package fields

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// A jsonStruct is the fields of a struct as encoding/json sees them. That
// package does not export them, so its rules are repeated here.
type jsonStruct []jsonField

type jsonField struct {
	name   string
	goType reflect.Type
	quoted bool // it has the option string
	tagged bool // its name is from its tag
	depth  int  // of embedding
}

func newJSONStruct(t reflect.Type) jsonStruct {
	s, all := jsonStruct{}, jsonFields(t, nil)
	for i, field := range all {
		if !isHidden(all, i) {
			s = append(s, field)
		}
	}
	return s
}

// jsonFields lists the fields of t and of the structs that it embeds.
func jsonFields(t reflect.Type, enclosing []reflect.Type) (list []jsonField) {
	if slices.Contains(enclosing, t) {
		return nil
	}
	for sf := range t.Fields() {
		tag := sf.Tag.Get("json")
		name, opts, _ := strings.Cut(tag, ",")
		embedsStruct := sf.Anonymous && pointee(sf.Type).Kind() == reflect.Struct
		switch {
		case tag == "-", !sf.IsExported() && !embedsStruct:
		case embedsStruct && name == "":
			list = append(list, jsonFields(pointee(sf.Type), append(slices.Clip(enclosing), t))...)
		default:
			list = append(list, jsonField{
				name: cmp.Or(name, sf.Name), goType: sf.Type, tagged: name != "", depth: len(enclosing),
				quoted: slices.Contains(strings.Split(opts, ","), "string"),
			})
		}
	}
	return list
}

// isHidden follows json.Marshal's rule for fields of one name: the least deep
// counts, and among those a tagged one. If that leaves several, none counts.
func isHidden(all []jsonField, i int) bool {
	field := all[i]
	for j, rival := range all {
		if j == i || rival.name != field.name {
			continue
		}
		wins := field.depth < rival.depth || field.depth == rival.depth && field.tagged && !rival.tagged
		if !wins {
			return true
		}
	}
	return false
}

// index returns the field of that name or else, as encoding/json does, one that differs
// only in case. It is -1 if there is neither.
func (s jsonStruct) index(name string) int {
	if i := slices.IndexFunc(s, func(f jsonField) bool { return f.name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(s, func(f jsonField) bool { return strings.EqualFold(f.name, name) })
}

func (s jsonStruct) names() (names []string) {
	for _, field := range s {
		names = append(names, field.name)
	}
	return names
}
