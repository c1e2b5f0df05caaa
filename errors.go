package rollcall

import (
	"errors"
	"fmt"
)

// The errors to test for with [errors.Is]. A failure to reach Redis is none of
// these: it wraps go-redis's error, or the context's.
var (
	// ErrNoInstances means that a service has no instance to pick, or none with the given ID.
	ErrNoInstances = errors.New("rollcall: no instances")

	// ErrUnreachable means that an instance could not be connected to. Wrap it in
	// the error given to the done of [Client.Begin] to set the instance aside at once.
	ErrUnreachable = errors.New("rollcall: instance unreachable")

	// ErrConflict means that a later registration owns the ID, or that a config
	// has changed since [Change.IfVersion] was read.
	ErrConflict = errors.New("rollcall: conflict")

	// ErrUnknownKey means that no binding declares a config key.
	ErrUnknownKey = errors.New("rollcall: unknown key")

	// ErrRejected means that a binding did not take a revision of a config.
	ErrRejected = errors.New("rollcall: revision rejected")

	// ErrInvalid means that input is malformed or past a limit. Nothing was written.
	ErrInvalid = errors.New("rollcall: invalid input")

	// ErrClosed means that the Client, Registration or Binding has been closed.
	ErrClosed = errors.New("rollcall: closed")
)

// kindError matches one of the errors above without repeating its text.
type kindError struct{ kind, cause error }

func (e *kindError) Error() string   { return e.cause.Error() }
func (e *kindError) Unwrap() []error { return []error{e.kind, e.cause} }

// errorOf is fmt.Errorf for an error that also matches kind.
func errorOf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Errorf(format, args...)}
}

// invalid makes err, if not nil, match ErrInvalid.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return &kindError{ErrInvalid, err}
}

var errClientClosed = errorOf(ErrClosed, "the client is closed")

// wrap gives err, if not nil, its final form: "rollcall: <operation>: <cause>".
func wrap(err error, operation string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("rollcall: %s: %w", fmt.Sprintf(operation, args...), err)
}

// errPanic marks an error that stands for a panic in user code.
var errPanic = errors.New("panic")

// contain runs user code, and returns its panic as an error.
func contain(fn func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", errPanic, r)
		}
	}()
	return fn()
}
