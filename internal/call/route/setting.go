package route

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/spelling"
)

// A Name is the part of a key after its last dot.
type Name string

// The settings.
const (
	NameLanes      Name = "lanes"
	NameSplit      Name = "split"
	NameNear       Name = "near"
	NameBalancer   Name = "balancer"
	NameTimeout    Name = "timeout"
	NameTryTimeout Name = "try-timeout"
	NameRetries    Name = "retries"
	NameHedge      Name = "hedge"
)

// Names are all settings, in the order in which a call meets them.
var Names = []Name{NameLanes, NameSplit, NameNear, NameBalancer, NameTimeout, NameTryTimeout, NameRetries, NameHedge}

// Off is the value that any setting takes. It also overrides a default.
const Off = "off"

// MaxRetries keeps a call to three sends.
const MaxRetries = 2

// maxValueBytes is ample for the longest split.
const maxValueBytes = 4 << 10

// Key returns the key that holds a setting of service.
func Key(service string, name Name) string { return service + "." + string(name) }

// CutKey splits a key at its last dot, since a service's name may have dots too.
func CutKey(key string) (service string, name Name) {
	dot := strings.LastIndexByte(key, '.')
	return key[:max(dot, 0)], Name(key[dot+1:])
}

// ParseName takes a setting's name in any case, and with or without its hyphen.
func ParseName(typed string) (Name, error) {
	if fold(typed) == "retry" { // the likeliest slip, and too many letters away to be found
		return "", fmt.Errorf("%s is no setting; did you mean %q?", limits.Quote(typed), NameRetries)
	}
	return oneOf("setting", typed, Names)
}

// Check says why key cannot have value. The error names the key.
func Check(key, value string) error {
	_, err := Canonical(key, value)
	return err
}

// Canonical returns the usual spelling of a key's value, or the error of Check.
func Canonical(key, value string) (string, error) {
	err := checkKey(key)
	if err == nil {
		_, name := CutKey(key)
		value, err = new(Route).set(name, value)
	}
	if err != nil {
		return "", fmt.Errorf("key %s: %w", limits.Quote(key), err)
	}
	return value, nil
}

// checkKey takes only the exact name of a setting: two spellings would be two keys for one setting.
func checkKey(key string) error {
	service, name := CutKey(key)
	known, err := ParseName(string(name))
	switch {
	case service == "":
		return errors.New("a route's key is SERVICE.SETTING, such as pay.timeout, or *.timeout for all services")
	case err != nil && strings.Contains(key, "."+string(NameSplit)+"."):
		return fmt.Errorf("a split is one value, such as %q, and has no keys of its own", splitExample)
	case err != nil:
		return err
	case known != name || service != strings.TrimSpace(service):
		return fmt.Errorf("write it as %s", limits.Quote(Key(strings.TrimSpace(service), known)))
	case service == AnyService && name == NameSplit:
		return errors.New("a split is for one service; name it in place of *")
	case service != AnyService && strings.Contains(service, AnyService):
		return errors.New("* stands for all services, and cannot be part of a name")
	}
	return nil
}

// set parses a setting into r, which must not have it yet, and returns its usual spelling.
func (r *Route) set(name Name, typed string) (canonical string, err error) {
	text := strings.TrimSpace(typed)
	switch {
	case len(text) > maxValueBytes:
		return "", fmt.Errorf("the value has %d bytes; the limit is 4 KiB", len(text))
	case text == "":
		return "", errors.New("the value is empty; write off, or unset the key")
	case meansOff(text):
		return Off, nil
	}
	switch name {
	case NameLanes:
		if r.Lanes = meansOn(text); !r.Lanes {
			return "", fmt.Errorf("%s is neither on nor off", limits.Quote(text))
		}
		return "on", nil
	case NameSplit:
		r.Split, err = ParseSplit(text)
		return r.Split.String(), err
	case NameNear:
		r.Near = text
		return text, checkLabelName(text)
	case NameBalancer:
		r.Balancer, err = oneOf("balancer", text, Balancers)
		return string(r.Balancer), err
	case NameTimeout:
		r.Timeout, err = parseDuration(text)
		return r.Timeout.String(), err
	case NameTryTimeout:
		r.TryTimeout, err = parseDuration(text)
		return r.TryTimeout.String(), err
	case NameRetries:
		if r.Retries, err = strconv.Atoi(text); err != nil || r.Retries < 0 || r.Retries > MaxRetries {
			return "", fmt.Errorf("%s is not 0, 1 or 2; a call is sent three times at most", limits.Quote(text))
		}
		return strconv.Itoa(r.Retries), nil
	default:
		return r.setHedge(text)
	}
}

func (r *Route) setHedge(text string) (canonical string, err error) {
	if r.HedgeAuto = strings.EqualFold(text, "auto"); r.HedgeAuto {
		return "auto", nil
	}
	if unicode.IsLetter([]rune(text)[0]) { // such as on, or p95
		return "", fmt.Errorf("%s is no delay; write auto, a duration such as 20ms, or off", limits.Quote(text))
	}
	r.Hedge, err = parseDuration(text)
	return r.Hedge.String(), err
}

// A YAML library may have turned on and off into true and false.
func meansOn(text string) bool { return slices.Contains([]string{"on", "true", "yes"}, fold(text)) }
func meansOff(text string) bool {
	return slices.Contains([]string{Off, "false", "no", "none"}, fold(text))
}

// fold drops what people vary in a word: its case, and what parts it.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, word)
}

// oneOf returns the word that typed is a spelling of.
func oneOf[Word ~string](kind, typed string, words []Word) (Word, error) {
	var all []string
	for _, word := range words {
		if fold(string(word)) == fold(typed) {
			return word, nil
		}
		all = append(all, string(word))
	}
	if nearest := spelling.Nearest(typed, all); nearest != "" {
		return "", fmt.Errorf("%s is no %s; did you mean %q?", limits.Quote(typed), kind, nearest)
	}
	return "", fmt.Errorf("%s is no %s; there are %s", limits.Quote(typed), kind, strings.Join(all, ", "))
}

func checkLabelName(text string) error {
	if meansOn(text) || strings.ContainsAny(text, `=,"[{`) || strings.ContainsFunc(text, unicode.IsSpace) {
		return fmt.Errorf("%s is not the name of one label; write the name alone, such as zone", limits.Quote(text))
	}
	return limits.CheckName("label", text)
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	_, notNumber := strconv.ParseFloat(text, 64)
	switch {
	case err == nil && d < time.Millisecond:
		return 0, fmt.Errorf("%s is less than 1ms; for none, write off", limits.Quote(text))
	case err == nil:
		return d, nil
	case notNumber == nil:
		return 0, fmt.Errorf("%s has no unit; write %ss or %[2]sms", limits.Quote(text), text)
	}
	return 0, fmt.Errorf("%s is not a duration, such as 300ms, 1.5s or 2m", limits.Quote(text))
}
