// Package httpbody lets a request's body go to one attempt after another, and
// tells when a response's body has ended.
package httpbody

import (
	"bytes"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
)

// A Request carries a request's body from one attempt to the next. net/http
// closes a body even if it never read from it, so each attempt gets a loan,
// whose Close is passed on only when no other attempt can use the body.
//
// A body in memory needs no loan, and must not get one: net/http sends the
// headers in a packet of their own unless it recognises the body's type.
type Request struct {
	plain   io.ReadCloser // if there is no loan: nil, http.NoBody or a body in memory
	loan    *loan
	getBody func() (io.ReadCloser, error)
}

// NewRequest takes over req's body. Release must follow.
func NewRequest(req *http.Request) Request {
	if req.Body == nil || req.Body == http.NoBody {
		return Request{plain: req.Body}
	}
	if again := inMemory(req.Body); again != nil {
		return Request{plain: req.Body, getBody: again}
	}
	return Request{getBody: req.GetBody, loan: &loan{body: req.Body}}
}

var nopCloser = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))

// inMemory returns a source of copies if body is one that net/http knows to be in memory.
func inMemory(body io.ReadCloser) func() (io.ReadCloser, error) {
	if reflect.TypeOf(body) != nopCloser {
		return nil
	}
	switch r := reflect.ValueOf(body).Field(0).Interface().(type) {
	case *bytes.Buffer:
		return copies(*bytes.NewReader(r.Bytes()))
	case *bytes.Reader:
		return copies(*r)
	case *strings.Reader:
		return copies(*r)
	}
	return nil
}

func copies[R any, P interface {
	*R
	io.Reader
}](unread R) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(P(new(unread))), nil }
}

// Lend hands the body to an attempt.
func (b *Request) Lend() io.ReadCloser {
	if b.loan == nil {
		return b.plain
	}
	b.loan.lent = true
	return b.loan
}

// Failed reports whether reading the body gave an error.
func (b *Request) Failed() bool { return b.loan != nil && b.loan.failed.Load() }

// Rewind prepares the whole body for another attempt, if it can.
func (b *Request) Rewind() bool {
	switch {
	case b.loan != nil && b.loan.recall():
		b.loan = &loan{body: b.loan.body}
		return true
	case b.getBody == nil || b.Failed():
		return b.loan == nil // there is no body
	}
	fresh, err := b.getBody()
	if err != nil {
		return false
	}
	if b.loan == nil {
		b.plain = fresh
	} else {
		b.loan = &loan{body: fresh}
	}
	return true
}

// Release is called when there will be no further attempt.
func (b *Request) Release() {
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
