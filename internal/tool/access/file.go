package access

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/task"
)

// A File holds the last good Policy of a file that may change.
type File struct {
	path   string
	read   func(path string) (string, error)
	policy atomic.Pointer[Policy]

	// Owned by Follow.
	text    string // of the policy
	problem string // the last that was logged
}

// Open fails unless the file is good now. read returns a file's text.
func Open(path string, read func(path string) (string, error)) (*File, error) {
	f := &File{path: path, read: read}
	_, err := f.load()
	return f, err
}

// Policy returns the version that is in force.
func (f *File) Policy() *Policy { return f.policy.Load() }

// load compares the text, since a file's time and size can stay the same through a change.
func (f *File) load() (changed bool, err error) {
	text, err := f.read(f.path)
	if err != nil || f.Policy() != nil && text == f.text {
		return false, err
	}
	policy, err := Parse(text)
	if err != nil {
		return false, fmt.Errorf("%s: %w", f.path, err)
	}
	f.text = text
	f.policy.Store(policy)
	return true, nil
}

// Follow reads the file each second, until ctx ends.
func (f *File) Follow(ctx context.Context, log *slog.Logger) {
	for task.Sleep(ctx, time.Second) == nil {
		switch changed, err := f.load(); {
		case err != nil && err.Error() != f.problem:
			f.problem = err.Error()
			log.Error("the access file has a mistake; the last good one stays in force", "error", err)
		case err == nil && (changed || f.problem != ""):
			f.problem = ""
			log.Info("the access file is in force", "path", f.path)
		}
	}
}
