package httpbody

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// OnEnd returns body, wrapped so that ended is called once: when it has been read
// to its end, when a read fails (with that error), or when it is closed.
func OnEnd(body io.ReadCloser, ended func(error)) io.ReadCloser {
	r := &response{ReadCloser: cmp.Or[io.ReadCloser](body, http.NoBody), ended: ended}
	if conn, ok := body.(io.Writer); ok {
		r.twoWay = true
		return &upgraded{r, conn}
	}
	return r
}

type response struct {
	io.ReadCloser
	ended  func(error)
	twoWay bool // so the end of reading is not the end
	over   atomic.Bool
}

func (r *response) end(err error) {
	if !r.over.Swap(true) {
		r.ended(err)
	}
}

func (r *response) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	switch {
	case err == nil:
	case err != io.EOF:
		r.end(err)
	case !r.twoWay:
		r.end(nil)
	}
	return n, err
}

func (r *response) Close() error {
	r.end(nil)
	return r.ReadCloser.Close()
}

// upgraded is the connection after 101 Switching Protocols, which ReverseProxy
// and WebSocket libraries write to.
type upgraded struct {
	*response
	io.Writer
}

// CloseWrite lets ReverseProxy pass on a half-close.
func (u *upgraded) CloseWrite() error {
	if conn, ok := u.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
