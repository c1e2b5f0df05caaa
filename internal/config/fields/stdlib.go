package fields

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var spacedTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[ T]([\d:.,]+) ?(Z|[+-]\d\d:\d\d)$`)

// rfc3339 takes the spaces out of a time such as 2030-01-31 08:00:00 +08:00.
func rfc3339(text string) string {
	return spacedTime.ReplaceAllString(text, "${1}T$2$3")
}

func setTime(v reflect.Value, text string) error {
	if setText(v, rfc3339(text)) != nil {
		return errors.New("is not a time with a zone; write it as 2030-01-31T08:00:00Z or 2030-01-31 08:00:00+08:00")
	}
	return nil
}

// A releasedTime is for keys that an earlier release has declared as "time". Its parser takes
// only RFC 3339, so Check must refuse the other forms that a time.Time takes today.
type releasedTime struct{ time.Time }

func setReleasedTime(v reflect.Value, text string) error {
	if setText(v, text) != nil {
		return errors.New("is not a time with a zone as an older build reads it; write it as 2030-01-31T08:00:00Z")
	}
	return nil
}

// setZone stores the pointer that package time gives. A copy of time.Local would not work, since that package knows it by its address.
func setZone(v reflect.Value, text string) error {
	if text == "" {
		return nil
	}
	if at, err := time.Parse("-07:00", text); err == nil {
		_, offset := at.Zone()
		v.Set(reflect.ValueOf(time.FixedZone(text, offset)))
		return nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil {
		return errors.New("is not a time zone that this process knows; write it as Asia/Shanghai, UTC or +08:00, " +
			"and import time/tzdata where the system has no zone files")
	}
	v.Set(reflect.ValueOf(zone))
	return nil
}

func setURL(v reflect.Value, text string) error {
	parsed, err := url.Parse(text)
	if err != nil {
		return fmt.Errorf("is not a URL: %w", errors.Unwrap(err)) // a url.Error repeats the text
	}
	v.Set(reflect.ValueOf(*parsed))
	return nil
}

// setMode reads a leading zero as chmod and Go do.
func setMode(v reflect.Value, text string) error {
	if !strings.HasPrefix(text, "0") {
		return setInteger(v, text)
	}
	mode, err := strconv.ParseUint(text, 0, 32)
	if err != nil {
		return errors.New("is not a file mode; write it in octal, as 0644")
	}
	v.SetUint(mode)
	return nil
}

// textTypes names what to declare in place of a struct that looks as if it took plain text.
var textTypes = map[string]string{
	"net.IPNet":     "netip.Prefix",
	"net.IPAddr":    "netip.Addr",
	"net.TCPAddr":   "netip.AddrPort, or string for a host name",
	"net.UDPAddr":   "netip.AddrPort, or string for a host name",
	"time.Location": "*time.Location",
}

// plainTextHint tells how a field of type t, which takes JSON alone, could take plain text.
func plainTextHint(t reflect.Type) string {
	if t.Kind() == reflect.Slice {
		t = pointee(t.Elem())
	}
	if better, known := textTypes[t.String()]; known {
		return fmt.Sprintf("; for plain text, replace %v with %s", t, better)
	}
	if t.Kind() == reflect.Struct {
		return "; a struct takes plain text only if it has an UnmarshalText method"
	}
	return ""
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
