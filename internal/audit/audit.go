// Package audit carries, in a write's context, what the record of changes should
// say of it beyond the write's own arguments.
package audit

import "context"

type (
	authorKey  struct{}
	releaseKey struct{}
)

// WithAuthor names who makes the writes that take no author, such as a drain.
func WithAuthor(ctx context.Context, author string) context.Context {
	return context.WithValue(ctx, authorKey{}, author)
}

// Author returns the name given to WithAuthor, or "".
func Author(ctx context.Context) string {
	author, _ := ctx.Value(authorKey{}).(string)
	return author
}

// WithRelease marks writes to the routes as the steps of a release.
func WithRelease(ctx context.Context) context.Context {
	return context.WithValue(ctx, releaseKey{}, true)
}

// IsRelease reports whether ctx comes from WithRelease.
func IsRelease(ctx context.Context) bool { return ctx.Value(releaseKey{}) != nil }
