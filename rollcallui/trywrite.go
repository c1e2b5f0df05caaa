package rollcallui

import (
	"context"
	"errors"
	"net/http"

	"github.com/rollcall/rollcall/internal/store"
)

var (
	errNotSent    = failure(http.StatusServiceUnavailable, "Redis cannot be reached, so nothing was changed")
	errUnanswered = failure(http.StatusServiceUnavailable,
		"Redis stopped answering, so it is unknown whether this took effect; look when Redis is back, and try again if it did not")
)

// tryWrite makes a write. If Redis is away, the error says whether the write may have been made.
// To know that, it first makes some read. If that gets no answer, the write is never sent.
func (c *console) tryWrite(ctx context.Context, write func() error) error {
	if _, err := c.rc.Configs(ctx); isSilence(err) {
		return errNotSent
	}
	err := write()
	if isSilence(err) {
		return errUnanswered
	}
	return err
}

// explainSilence rewords an action's error for its user. Every write goes through tryWrite, so
// any silence but errUnanswered met a read, and nothing was changed.
func explainSilence(err error) error {
	if isSilence(err) && !errors.Is(err, errUnanswered) {
		return errNotSent
	}
	return err
}

// isSilence reports whether Redis gave no answer. Its refusals need no rewording, since they give a cause.
func isSilence(err error) bool {
	return isOutage(err) && store.Unavailable(err) && !errors.Is(err, context.Canceled)
}
