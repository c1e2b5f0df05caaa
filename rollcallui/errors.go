package rollcallui

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// A statusError is the console's own refusal of a request.
type statusError struct {
	error
	status int
}

func failure(status int, format string, args ...any) error {
	return statusError{fmt.Errorf(format, args...), status}
}

func statusOf(err error) int {
	if own, ok := errors.AsType[statusError](err); ok {
		return own.status
	}
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, ops.ErrNotFound), errors.Is(err, rollcall.ErrNoInstances):
		return http.StatusNotFound
	case errors.Is(err, rollcall.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, rollcall.ErrRejected):
		return http.StatusUnprocessableEntity
	case errors.Is(err, rollcall.ErrInvalid), errors.Is(err, rollcall.ErrUnknownKey):
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

// isOutage reports whether Redis failed to serve a request. An answer such as "no such config" is no outage.
func isOutage(err error) bool { return statusOf(err) == http.StatusServiceUnavailable }

func message(err error) string { return strings.TrimPrefix(err.Error(), "rollcall: ") }
