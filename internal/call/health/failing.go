package health

import "time"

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
			w.failing = 3*w.bad > calls // less than it takes to begin, so that a rate near half does not flap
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
