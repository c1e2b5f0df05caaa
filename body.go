package rollcall

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// A requestBody carries a request's body from one attempt to the next. net/http
// closes a body even if it never read from it, so each attempt gets a loan,
// whose Close is passed on only when no other attempt can use the body.
type requestBody struct {
	getBody func() (io.ReadCloser, error)
	empty   io.ReadCloser // nil or http.NoBody, if the request has no body
	loan    *loan
}

func newRequestBody(req *http.Request) *requestBody {
	if req.Body == nil || req.Body == http.NoBody {
		return &requestBody{empty: req.Body}
	}
	return &requestBody{getBody: req.GetBody, loan: &loan{body: req.Body}}
}

// current hands the body to an attempt.
func (b *requestBody) current() io.ReadCloser {
	if b.loan == nil {
		return b.empty
	}
	b.loan.lent = true
	return b.loan
}

// failed reports whether reading the body gave an error.
func (b *requestBody) failed() bool { return b.loan != nil && b.loan.failed.Load() }

// rewind prepares the whole body for another attempt, if it can.
func (b *requestBody) rewind() bool {
	if b.loan == nil {
		return true
	}
	if b.loan.recall() {
		b.loan = &loan{body: b.loan.body}
		return true
	}
	if b.getBody == nil || b.failed() {
		return false
	}
	fresh, err := b.getBody()
	if err != nil {
		return false
	}
	b.loan = &loan{body: fresh}
	return true
}

// release is called when there will be no further attempt.
func (b *requestBody) release() {
	if b.loan != nil {
		b.loan.keep()
	}
}

// A loan is one attempt's use of a body. net/http may read and close it after
// RoundTrip has returned, from another goroutine.
type loan struct {
	body   io.ReadCloser
	lent   bool // owned by RoundTrip's goroutine
	failed atomic.Bool

	mu     sync.Mutex
	kept   bool // read from, or the last: its Close closes the body
	closed bool
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	closed := l.closed
	l.kept = l.kept || !closed
	l.mu.Unlock()
	if closed {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := l.body.Read(p)
	if err != nil && err != io.EOF {
		l.mu.Lock()
		l.failed.Store(!l.closed) // else net/http cut the read short
		l.mu.Unlock()
	}
	return n, err
}

func (l *loan) Close() error {
	l.mu.Lock()
	passOn := l.kept && !l.closed
	l.closed = true
	l.mu.Unlock()
	if passOn {
		return l.body.Close()
	}
	return nil
}

// recall ends the loan if the body is untouched, and reports whether it was.
func (l *loan) recall() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = l.closed || !l.kept
	return !l.kept
}

// keep makes the loan final, and closes the body if its borrower will not.
func (l *loan) keep() {
	l.mu.Lock()
	owed := !l.kept && (l.closed || !l.lent)
	l.kept = true
	l.mu.Unlock()
	if owed {
		_ = l.body.Close() // as net/http, which drops this error too
	}
}

// A responseBody ends a call when it is closed.
type responseBody struct {
	io.ReadCloser
	finish  func(error)
	failure atomic.Pointer[error]
	closed  atomic.Bool
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		b.failure.CompareAndSwap(nil, new(err))
	}
	return n, err
}

func (b *responseBody) Close() error {
	if !b.closed.Swap(true) {
		var outcome error
		if failure := b.failure.Load(); failure != nil {
			outcome = *failure
		}
		b.finish(outcome)
	}
	return b.ReadCloser.Close()
}

// An upgradedBody is the connection after 101 Switching Protocols, which
// ReverseProxy and WebSocket libraries write to.
type upgradedBody struct {
	*responseBody
	io.Writer
}

// CloseWrite lets ReverseProxy pass on a half-close.
func (b *upgradedBody) CloseWrite() error {
	if conn, ok := b.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
