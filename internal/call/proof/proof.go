// Package proof holds what Transport and Handler say to each other. A request names
// the registration that it is meant for. The answer proves that this registration
// gave it, or says that the address is now another's.
package proof

import (
	"net/url"
	"strconv"
	"strings"
)

// The headers. Callers and servers of different versions meet, so their forms stay as they are.
const (
	// TargetHeader is on a request, and holds a Target.
	TargetHeader = "Rollcall-Target"
	// AnswerHeader is on a response, and holds Proven or Misdirected.
	AnswerHeader = "Rollcall-Answer"
)

// The values of AnswerHeader.
const (
	Proven      = "proven"
	Misdirected = "misdirected"
)

// A Target is the registration that a request is meant for.
type Target struct {
	Namespace, Service, Addr string
	Started                  int64 // in Unix milliseconds; 0 asks for no proof
	Probe                    bool  // the request asks only for proof, and is not for the application
}

const probeField = "probe"

// String returns the header's value: "NAMESPACE SERVICE ADDR STARTED", and then
// " probe" for a probe. The first three are escaped as the segments of a path.
func (t Target) String() string {
	fields := []string{url.PathEscape(t.Namespace), url.PathEscape(t.Service), url.PathEscape(t.Addr), strconv.FormatInt(t.Started, 10)}
	if t.Probe {
		fields = append(fields, probeField)
	}
	return strings.Join(fields, " ")
}

// ParseTarget reverses String, and ignores any fields that a later version adds.
func ParseTarget(value string) (t Target, ok bool) {
	next := func() (field string) {
		field, value, _ = strings.Cut(value, " ")
		return field
	}
	var err error
	for _, name := range []*string{&t.Namespace, &t.Service, &t.Addr} {
		if *name, err = url.PathUnescape(next()); err != nil {
			return Target{}, false
		}
	}
	if t.Started, err = strconv.ParseInt(next(), 10, 64); err != nil {
		return Target{}, false
	}
	t.Probe = next() == probeField
	return t, true
}
