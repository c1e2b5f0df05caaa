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

// attempt makes a write. If Redis is away, the error says whether the write may have been made.
func (c *console) attempt(ctx context.Context, write func() error) error {
	if _, err := c.rc.Configs(ctx); isSilence(err) { // any read would do
		return errNotSent
	}
	err := write()
	if isSilence(err) {
		return errUnanswered
	}
	return err
}

// beforeAnyWrite words the failure of an action's reads. It leaves what attempt has returned as it is.
func beforeAnyWrite(err error) error {
	if isSilence(err) && !errors.Is(err, errUnanswered) {
		return errNotSent
	}
	return err
}

// isSilence tells a missing answer from Redis's refusal, which says why by itself.
func isSilence(err error) bool {
	return isOutage(err) && store.Unavailable(err) && !errors.Is(err, context.Canceled)
}
