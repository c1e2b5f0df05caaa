package health

import (
	"context"
	"errors"
	"io"
	"net"
	"regexp"
)

// statusInText finds an HTTP status as Transport words it, or a gRPC code as grpc-go does.
var statusInText = regexp.MustCompile(`^status (\d{3})$|rpc error: code = ([A-Z][A-Za-z]{1,18}) desc`)

// Cause names a call's failure in a few words. It leaves the process, so it never
// quotes the error, whose text may hold a URL, a body or a user's data.
func Cause(err error) string {
	if status := statusInText.FindStringSubmatch(err.Error()); status != nil {
		return "status " + status[1] + status[2]
	}
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case IsUnreachable(err):
		return "unreachable"
	case errors.Is(err, ErrAbandoned):
		return "the caller gave up"
	case errors.Is(err, context.DeadlineExceeded), isNetErr && netErr.Timeout():
		return "timeout"
	case errors.Is(err, ErrInternal):
		return "internal error"
	case isNetErr, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "connection lost"
	}
	return "failed"
}
