package link

import (
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// A Job is work that a [Routine] repeats.
type Job struct {
	Period  time.Duration
	Do      func() error
	Trouble Trouble // the lines to log when Do starts and stops failing

	// AddTo, if not nil, adds the work to the round trip of a periodic resync. It
	// returns nil if the work does not fit, or else what tells from the result
	// whether the work is done.
	AddTo func(*store.Batch) (done func(store.BatchResult) bool)
}

// A Routine does a Job on a goroutine of its own: once a period, sooner after a
// failure, and on request. A period's work that has been batched with a resync is
// not done again, so a client without trouble makes one round trip for all.
type Routine struct {
	link  *Link
	job   Job
	start sync.Once
	wake  task.Signal

	mu        sync.Mutex
	due       time.Time // the end of the period; zero until Start
	requested time.Time // zero without a request
	failing   bool
}

// NewRoutine does nothing until Start.
func (l *Link) NewRoutine(job Job) *Routine {
	return &Routine{link: l, job: job, wake: task.NewSignal()}
}

// Start begins the first period. Later calls do nothing.
func (r *Routine) Start() {
	r.start.Do(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.due = time.Now().Add(r.job.Period)
		r.link.Tasks.Go(r.run)
	})
}

// Within has the job begin within that time, if the routine has been started.
func (r *Routine) Within(delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if at := time.Now().Add(delay); !r.due.IsZero() && (r.requested.IsZero() || at.Before(r.requested)) {
		r.requested = at
		r.wake.Raise()
	}
}

func (r *Routine) run() {
	for life := r.link.Life; life.Err() == nil; {
		if wait := r.begin(); wait > 0 {
			_, _ = r.link.Await(life, r.wake, wait)
		} else {
			r.finish(r.job.Do())
		}
	}
}

// begin returns the time until the job is due. If that has come, the next period begins.
func (r *Routine) begin() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	wait := time.Until(r.due)
	if !r.requested.IsZero() {
		wait = min(wait, time.Until(r.requested))
	}
	if wait <= 0 {
		r.due, r.requested = time.Now().Add(r.job.Period), time.Time{}
	}
	return wait
}

func (r *Routine) finish(err error) {
	r.job.Trouble.Note(r.link, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failing = err != nil; r.failing {
		r.due = time.Now().Add(task.Backoff(r.job.Trouble.Failures, r.job.Period))
	}
}

// Join adds the job to a resync's batch if it would otherwise be due before the next
// resync. If the batch runs a script anyway, the job joins one resync early: the next
// batch can then do without a script, which costs Redis less.
//
// The caller passes the batch's result to finish. If the batch fails it does not, and
// the routine does the job by itself when it is due.
func (r *Routine) Join(batch *store.Batch) (finish func(store.BatchResult)) {
	now, ahead := time.Now(), r.link.RefreshInterval
	if batch.NeedsScript() {
		ahead *= 2
	}
	r.mu.Lock()
	wanted := !r.due.IsZero() && !r.failing && r.due.Before(now.Add(ahead))
	r.mu.Unlock()
	var done func(store.BatchResult) bool
	if wanted {
		done = r.job.AddTo(batch)
	}
	return func(result store.BatchResult) {
		switch {
		case done == nil:
		case !result.WritesRefused && done(result):
			r.mu.Lock()
			defer r.mu.Unlock()
			if !r.failing {
				r.due = now.Add(r.job.Period)
			}
		default:
			r.Within(0) // the batch has not done the work, so the routine does it now
		}
	}
}
