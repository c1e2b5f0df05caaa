package httpbody

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// An Owner hears how the body of its response ends.
type Owner interface {
	// BodyEnded is called once: when the body has been read to its end, when a read
	// fails (with that error), or when Close begins.
	BodyEnded(readErr error)
	// BodyReleased is called, maybe again, when nothing more will be read.
	BodyReleased()
}

// A Response wraps the body of a response. Its zero value is ready for Wrap, so
// that it can be a field of its Owner and need no allocation.
type Response struct {
	body   io.ReadCloser
	owner  Owner
	twoWay bool // so the end of reading is not the end
	over   atomic.Bool
}

// Wrap returns what the caller reads in place of body.
func (r *Response) Wrap(body io.ReadCloser, owner Owner) io.ReadCloser {
	r.body, r.owner = cmp.Or[io.ReadCloser](body, http.NoBody), owner
	if conn, ok := body.(io.Writer); ok {
		r.twoWay = true
		return &upgraded{r, conn}
	}
	return r
}

// End tells the Owner now, in place of when the body ends. It can still be read.
func (r *Response) End(readErr error) {
	if !r.over.Swap(true) {
		r.owner.BodyEnded(readErr)
	}
}

func (r *Response) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	switch {
	case err == nil:
	case err != io.EOF:
		r.End(err)
	case !r.twoWay:
		r.End(nil)
		r.owner.BodyReleased()
	}
	return n, err
}

// Close ends the body first, or a concurrent Read would report the Close as a failure.
func (r *Response) Close() error {
	r.End(nil)
	defer r.owner.BodyReleased()
	return r.body.Close()
}

// upgraded is the connection after 101 Switching Protocols, which ReverseProxy
// and WebSocket libraries write to.
type upgraded struct {
	*Response
	io.Writer
}

// CloseWrite lets ReverseProxy pass on a half-close.
func (u *upgraded) CloseWrite() error {
	if conn, ok := u.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
