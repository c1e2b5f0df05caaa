package fields

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/limits"
)

// trim drops what editors and shells add around a value.
func trim(text string) string {
	return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
}

// scalarParser returns nil unless t holds a single value.
func scalarParser(t reflect.Type) (parser, string) {
	switch zero := reflect.Zero(t); {
	case t == durationType:
		return trimmedParser(t, setDuration), "duration"
	case t == timeType:
		return trimmedParser(t, setTime), "timestamp"
	case t == releasedTimeType:
		return trimmedParser(t, setReleasedTime), "time"
	case t == modeType:
		return trimmedParser(t, setMode), "mode"
	case t == urlType:
		return orDocument(t, trimmedParser(t, setURL)), "url"
	case reflect.PointerTo(t).Implements(textUnmarshaler):
		return trimmedParser(t, setText), "text"
	case t.Kind() == reflect.String:
		return verbatimParser(t), "string"
	case t.Kind() == reflect.Bool:
		return trimmedParser(t, setBool), "bool"
	case zero.CanInt(), zero.CanUint():
		return trimmedParser(t, setInteger), t.Kind().String()
	case zero.CanFloat():
		return trimmedParser(t, setFloat), t.Kind().String()
	}
	return nil, ""
}

func verbatimParser(t reflect.Type) parser {
	return func(text string) (reflect.Value, error) {
		return reflect.ValueOf(text).Convert(t), nil
	}
}

// trimmedParser starts an error with the quoted text, so set's errors have no subject: "is not a bool".
func trimmedParser(t reflect.Type, set func(reflect.Value, string) error) parser {
	return func(text string) (reflect.Value, error) {
		value := reflect.New(t).Elem()
		if err := set(value, trim(text)); err != nil {
			return value, fmt.Errorf("%s %w", limits.Quote(trim(text)), err)
		}
		return value, nil
	}
}

func setText(v reflect.Value, text string) error {
	u, _ := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	if err := u.UnmarshalText([]byte(text)); err != nil {
		return fmt.Errorf("is not a valid %v: %w", v.Type(), err)
	}
	return nil
}

// ParseBool reads a bool as a binding does.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, errors.New("is not a bool; write true or false")
}

func setBool(v reflect.Value, text string) error {
	value, err := ParseBool(text)
	v.SetBool(value)
	return err
}

var (
	errComma     = errors.New("has a comma, which is ambiguous; write a point for decimals and nothing between thousands")
	bareNumber   = regexp.MustCompile(`^[+-]?\d{1,20}(\.\d{1,20})?$`)
	spacedUnit   = regexp.MustCompile(`\s*([a-zµμ]+)\s*`)
	groupedDigit = regexp.MustCompile(`^[+-]?\d+(_\d+)+$`)
)

// setInteger reads base 10 only, so that 010 is ten.
func setInteger(v reflect.Value, text string) error {
	if groupedDigit.MatchString(text) {
		text = strings.ReplaceAll(text, "_", "")
	}
	var err error
	if v.CanInt() {
		var n int64
		n, err = strconv.ParseInt(text, 10, v.Type().Bits())
		v.SetInt(n)
	} else {
		var n uint64
		n, err = strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, v.Type().Bits())
		v.SetUint(n)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("is out of range for %v", v.Kind())
	case strings.Contains(text, ","):
		return errComma
	case v.CanUint() && strings.HasPrefix(text, "-"):
		return fmt.Errorf("is negative, which is out of range for %v", v.Kind())
	}
	return errors.New("is not a whole number")
}

func setFloat(v reflect.Value, text string) error {
	n, err := strconv.ParseFloat(text, v.Type().Bits())
	switch {
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("is out of range for %v", v.Kind())
	case strings.Contains(text, ","):
		return errComma
	case err != nil, math.IsNaN(n), math.IsInf(n, 0):
		return errors.New("is not a finite number")
	}
	v.SetFloat(n)
	return nil
}

func setDuration(v reflect.Value, text string) error {
	d, err := parseDuration(text)
	v.SetInt(int64(d))
	return err
}

func parseDuration(text string) (time.Duration, error) {
	// Units may be in capitals, but for an M that is not part of MS, since that may mean months.
	lower := strings.ToLower(text)
	if strings.Count(text, "M") > strings.Count(text, "MS") {
		lower = text
	}
	d, err := time.ParseDuration(spacedUnit.ReplaceAllString(lower, "$1"))
	switch {
	case err == nil:
		return d, nil
	case bareNumber.MatchString(text):
		return 0, fmt.Errorf("has no unit; write %ss or %[1]sms", text)
	case strings.Contains(text, ","):
		return 0, errComma
	}
	return 0, errors.New("is not a duration, such as 1h30m; the units are ns, us, ms, s, m and h")
}
