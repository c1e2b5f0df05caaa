// Package banner carries what rollcall serve knows, and the console's public
// options cannot say, to the top of each page.
package banner

import (
	"context"
	"net/http"
)

// A Banner is empty where a program mounts the console itself.
type Banner struct {
	HasSignIn bool // there is a page "signin" beside the console's, which also signs out
}

type key struct{}

// Wrap gives b to each request.
func (b Banner) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key{}, b)))
	})
}

// Of returns the Banner that r was given, if any.
func Of(r *http.Request) Banner {
	b, _ := r.Context().Value(key{}).(Banner)
	return b
}
