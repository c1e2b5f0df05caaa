package health

import (
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"time"
)

// A window of recent calls opens with a bad call. It is judged once it has
// windowCalls, or has lasted longestWindow.
const (
	windowCalls   = 5
	longestWindow = 2 * time.Minute
)

// recentCalls tell whether most calls to a whole service fail, whichever instance gets them.
type recentCalls struct {
	opened   time.Duration // 0 while no window is open
	goodThen int64         // the number of good calls when it opened
	bad      int64
	lastErr  error
	failing  bool // by the last window
}

func (w *recentCalls) open() bool { return w.opened != 0 }

// addBad takes a bad call, given the number of good calls so far.
func (w *recentCalls) addBad(err error, good int64, now time.Duration) {
	if !w.open() {
		w.opened, w.goodThen = now, good
	}
	w.bad, w.lastErr = w.bad+1, err
}

// judge closes the window if it is full, and returns the last failure while the service is failing.
func (w *recentCalls) judge(good int64, now time.Duration) error {
	calls := w.bad + good - w.goodThen
	if w.open() && (calls >= windowCalls || now-w.opened >= longestWindow) {
		if w.failing {
			w.failing = 3*w.bad > calls // a third keeps it failing, so that a rate near half does not flap
		} else {
			w.failing = 2*w.bad > calls && w.bad > 1
		}
		w.opened, w.goodThen, w.bad = 0, good, 0
		if w.failing {
			w.opened = now // only another window can tell when that ends
		}
	}
	if !w.failing {
		return nil
	}
	return w.lastErr
}

// statusInText finds an HTTP status as Transport words it, or a gRPC code as grpc-go does.
var statusInText = regexp.MustCompile(`^status (\d{3})$|rpc error: code = ([A-Z][A-Za-z]{1,18}) desc`)

// Cause names a call's failure in a few words. It leaves the process, so it never
// quotes the error, whose text may hold a URL, a body or a user's data.
func Cause(err error) string {
	if status := statusInText.FindStringSubmatch(err.Error()); status != nil {
		return "status " + status[1] + status[2]
	}
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case IsUnreachable(err):
		return "unreachable"
	case errors.Is(err, ErrAbandoned):
		return "the caller gave up"
	case errors.Is(err, context.DeadlineExceeded), isNetErr && netErr.Timeout():
		return "timeout"
	case errors.Is(err, ErrInternal):
		return "internal error"
	case isNetErr, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "connection lost"
	}
	return "failed"
}
