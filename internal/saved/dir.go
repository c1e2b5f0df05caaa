// Package saved keeps a client's state directory: checksummed files, private to
// the user, that are replaced whole and off the hot path. What is in a file is its
// owner's business. docs/storage.md describes the files; they are frozen.
package saved

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/task"
)

// A Dir is one namespace's part of a state directory. It is safe for concurrent
// use. A nil Dir holds nothing and saves nothing.
type Dir struct {
	path      string
	db        int
	namespace string
	log       *slog.Logger

	warnUnreadable, warnUnwritable sync.Once

	writer  task.Group
	tidy    sync.Once
	closing chan struct{}

	mu        sync.Mutex
	pending   map[Key]func() []byte // also the writes that failed, which are tried again with the next change and at Close
	changed   bool                  // the writer has something new to do
	unindexed map[Key]struct{}      // saved since the index was
	writing   bool                  // the writer's goroutine is running
	closed    bool
}

// Open does no I/O. It returns nil for an empty path.
func Open(path string, db int, namespace string, log *slog.Logger) *Dir {
	if path == "" {
		return nil
	}
	return &Dir{
		path: path, db: db, namespace: namespace, log: log,
		closing: make(chan struct{}), pending: map[Key]func() []byte{}, unindexed: map[Key]struct{}{},
	}
}

func (d *Dir) pathOf(key Key) string { return filepath.Join(d.path, fileName(d.db, d.namespace, key)) }

// Read returns a file's content. It reports false if there is no good file.
func (d *Dir) Read(key Key) (content []byte, ok bool) {
	if d == nil {
		return nil, false
	}
	file, err := os.ReadFile(d.pathOf(key))
	if err == nil {
		content, err = decode(fileName(d.db, d.namespace, key), file)
	}
	// ENOTDIR means that StateDir is a file. The first write warns of that.
	if absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR); err != nil && !absent {
		d.Unreadable(key, err)
	}
	return content, err == nil
}

// Variants returns, sorted, the variants that have a file, for the kind and name of key.
func (d *Dir) Variants(key Key) (variants []string) {
	if d == nil {
		return nil
	}
	key.Variant = "*"
	pattern := fileName(d.db, d.namespace, key)
	before, after, _ := strings.Cut(pattern, "*")
	names, _ := fs.Glob(os.DirFS(d.path), pattern) // a directory that cannot be read has none
	for _, name := range names {
		variants = append(variants, strings.TrimSuffix(strings.TrimPrefix(name, before), after))
	}
	return variants
}

// Unreadable warns, once for the directory, of a file that cannot be used.
func (d *Dir) Unreadable(key Key, cause error) {
	d.warnUnreadable.Do(func() {
		d.log.Warn("rollcall: ignoring a file in StateDir", key.Kind, key.Name,
			"file", d.pathOf(key), "error", cause)
	})
}

// Write replaces a file now or, given nil, removes it.
func (d *Dir) Write(key Key, content []byte) error {
	name := fileName(d.db, d.namespace, key)
	if content != nil {
		return replace(d.path, name, content)
	}
	if err := os.Remove(filepath.Join(d.path, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Save has Write called soon with what content then returns, and returns at once.
// It supersedes a Save of the same file that is still waiting. content runs on
// another goroutine.
func (d *Dir) Save(key Key, content func() []byte) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closed {
		if d.pending[key] = content; key != indexKey {
			d.unindexed[key] = struct{}{}
		}
		d.startWriter()
	}
}

// startWriter needs mu.
func (d *Dir) startWriter() {
	d.changed = true
	if !d.writing {
		d.writing = true
		d.writer.Go(d.writePending)
	}
}

// Remove is Save for a file that is no longer wanted.
func (d *Dir) Remove(key Key) { d.Save(key, func() []byte { return nil }) }

const (
	// firstPause gathers the changes that come together.
	firstPause = 50 * time.Millisecond
	// After writing, the writer rests for restFactor times as long, within these
	// bounds, so that a stream of changes costs a small share of a core.
	restFactor          = 50
	leastRest, mostRest = time.Second, 5 * time.Second
)

// writePending ends when a pause has brought no change, or at Close.
func (d *Dir) writePending() {
	d.tidy.Do(d.removeUnfinished)
	for pause := firstPause; ; {
		select {
		case <-time.After(pause):
		case <-d.closing:
		}
		files := d.takePending()
		if files == nil {
			return
		}
		began := time.Now()
		for key, content := range files {
			if err := d.Write(key, content()); err != nil {
				d.keepFailed(key, content, err)
			}
		}
		pause = min(max(restFactor*time.Since(began), leastRest), mostRest)
	}
}

// takePending returns nil, and so ends the writer, if nothing has changed.
func (d *Dir) takePending() (files map[Key]func() []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writing, d.changed = d.changed, false; d.writing {
		files, d.pending = d.pending, map[Key]func() []byte{}
	}
	return files
}

func (d *Dir) keepFailed(key Key, content func() []byte, cause error) {
	d.warnUnwritable.Do(func() {
		d.log.Warn("rollcall: cannot write to StateDir; going on without it", "dir", d.path, "error", cause)
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	if superseded := d.pending[key] != nil; !superseded && len(d.pending) < mostFailed {
		d.pending[key] = content
	}
}

// mostFailed bounds what a read-only directory makes the client remember.
const mostFailed = 1000

// Close writes what is waiting, and ignores any later Save. It does not wait for that; Wait does.
func (d *Dir) Close() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	close(d.closing)
	if len(d.pending) > 0 {
		d.startWriter()
	}
}

// Wait returns when the writes of a closed Dir are done, or after limit.
func (d *Dir) Wait(limit time.Duration) {
	if d != nil {
		d.writer.Wait(limit)
	}
}

// removeUnfinished clears up after processes that were killed as they wrote.
func (d *Dir) removeUnfinished() {
	names, _ := fs.Glob(os.DirFS(d.path), atomicfile.Unfinished) // an error will show when it writes
	for _, name := range names {
		path := filepath.Join(d.path, name)
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(path)
		}
	}
}
