// Package httpbody gives a request's body to each of several attempts, and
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

// A Request gives each attempt of a call the whole of a request's body. It belongs
// to the call's goroutine.
//
// net/http closes a body even if it never read from it. So an attempt gets a loan,
// whose Close is passed on only when no other attempt can use the body. A body in
// memory needs no loan, and must not get one: net/http sends the headers in a
// packet of their own unless it recognises the body's type.
type Request struct {
	latest  Body
	lent    bool                          // First has been called
	getBody func() (io.ReadCloser, error) // or nil
}

// A Body is what one attempt sends.
type Body struct {
	// Reader is for the attempt's http.Request. It may be nil or http.NoBody.
	Reader io.ReadCloser
	loan   *loan // the Reader, if that is one
}

func lend(body io.ReadCloser) Body {
	l := &loan{body: body}
	return Body{l, l}
}

// Empty reports whether there is nothing to upload.
func (b Body) Empty() bool { return b.Reader == nil || b.Reader == http.NoBody }

// Failed reports whether reading the caller's body gave an error.
func (b Body) Failed() bool { return b.loan != nil && b.loan.failed.Load() }

// maxRecorded is the longest stream that Record keeps.
const maxRecorded = 64 << 10

// Record keeps a copy of a streamed body while it is read, if the body is short, so that
// [Request.UseRecording] can send it again. Call it before the attempt is sent.
func (b Body) Record() {
	if b.loan != nil {
		b.loan.recording = true
	}
}

// NewRequest takes over req's body. Release must follow.
func NewRequest(req *http.Request) Request {
	plain := Body{Reader: req.Body}
	if plain.Empty() {
		return Request{latest: plain}
	}
	if again := inMemory(req.Body); again != nil {
		return Request{latest: plain, getBody: again}
	}
	return Request{latest: lend(req.Body), getBody: req.GetBody}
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

// First returns the body of the first attempt.
func (r *Request) First() Body {
	r.lent = true
	return r.latest
}

// Again returns a body for an attempt that follows the end of all others, if there can be one.
func (r *Request) Again() (Body, bool) {
	if l := r.latest.loan; l != nil && l.recall() {
		r.latest = lend(l.body)
		return r.latest, true
	}
	return r.Copy()
}

// UseRecording lets further attempts have what the last one recorded, if that is the whole body.
func (r *Request) UseRecording() {
	if l := r.latest.loan; l != nil && r.getBody == nil {
		if recorded, whole := l.recordedWhole(); whole {
			r.getBody = copies(*bytes.NewReader(recorded))
		}
	}
}

// CanCopy reports whether two attempts can each have a body at once.
func (r *Request) CanCopy() bool { return r.latest.Empty() || r.getBody != nil }

// Copy returns a body for an attempt that runs beside others, if there can be one.
func (r *Request) Copy() (Body, bool) {
	if r.latest.Empty() {
		return r.latest, true
	}
	if r.getBody == nil || r.latest.Failed() {
		return Body{}, false
	}
	fresh, err := r.getBody()
	if err != nil {
		return Body{}, false
	}
	if r.latest.loan == nil {
		r.latest = Body{Reader: fresh}
	} else {
		r.latest.loan.keep()
		r.latest = lend(fresh)
	}
	return r.latest, true
}

// Release is called when there will be no further attempt.
func (r *Request) Release() {
	l := r.latest.loan
	if l == nil {
		return
	}
	if l.keep(); !r.lent {
		_ = l.Close() // as net/http, which drops this error too
	}
}

// A loan is one attempt's use of a body. net/http may read and close it after
// RoundTrip has returned, from another goroutine.
type loan struct {
	body   io.ReadCloser
	failed atomic.Bool

	mu     sync.Mutex
	kept   bool // no other attempt will get the body, so Close closes it
	closed bool

	recording bool // Record was called, and recorded has all that has been read
	recorded  []byte
	atEOF     bool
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

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recording = l.recording && len(l.recorded)+n <= maxRecorded; l.recording {
		l.recorded = append(l.recorded, p[:n]...)
	}
	if err == io.EOF {
		l.atEOF = true
	} else if err != nil {
		l.failed.Store(!l.closed) // after net/http's Close, an error is no fault of the caller's body
	}
	return n, err
}

func (l *loan) recordedWhole() (recorded []byte, whole bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.recorded, l.recording && l.atEOF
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

// keep makes the loan final, and passes on a Close that was held back.
func (l *loan) keep() {
	l.mu.Lock()
	owed := !l.kept && l.closed
	l.kept = true
	l.mu.Unlock()
	if owed {
		_ = l.body.Close() // as net/http, which drops this error too
	}
}
