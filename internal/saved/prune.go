package saved

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/task"
)

// indexKey names the file that lists the files which the namespace's clients have saved.
// Their own names are hashes, so without it nobody could tell what a file is for.
var indexKey = Key{Kind: "index"}

// A Pruner removes the files of services and configs that are gone, also those that
// earlier processes have left. Its exported fields are set before use.
type Pruner struct {
	Dir    *Dir // may be nil
	Tasks  *task.Group
	Period time.Duration

	InUse func(Key) bool               // whether this client follows the name
	Gone  map[string]func([]Key) []Key // by kind: those of the unused files that Redis has no need of

	pass    task.Chore
	due     time.Time    // owned by the pass, as is wasGone
	wasGone map[Key]bool // at the last pass
}

// Resynced starts a pass once a Period, and does not wait for it.
func (p *Pruner) Resynced() {
	if p.Dir == nil {
		return
	}
	p.pass.Start(p.Tasks, func() {
		if time.Now().Before(p.due) {
			return
		}
		if !p.due.IsZero() { // a process that has just started does not follow all its names yet
			p.prune()
		}
		p.due = time.Now().Add(p.Period)
	})
}

// prune sets the modification time of the files in use, so that other processes which share
// the directory leave them alone. It asks Redis about those that nobody has touched lately.
// A file goes when two passes in a row find its name gone: a Redis that has just been
// flushed, or has evicted an index, lacks for a moment what still exists.
func (p *Pruner) prune() {
	d, now, unused := p.Dir, time.Now(), map[string][]Key{}
	outdated := false
	for _, key := range d.readIndex() {
		switch info, err := os.Stat(d.pathOf(key)); {
		case err != nil:
			outdated = true
		case p.InUse(key):
			_ = os.Chtimes(d.pathOf(key), now, now) // in a read-only directory, nobody can remove it either
		case now.Sub(info.ModTime()) > 2*p.Period:
			unused[key.Kind] = append(unused[key.Kind], key)
		}
	}
	wasGone := p.wasGone
	p.wasGone = map[Key]bool{}
	for kind, gone := range p.Gone {
		if len(unused[kind]) == 0 {
			continue
		}
		for _, key := range gone(unused[kind]) {
			if wasGone[key] && !p.InUse(key) {
				d.Remove(key)
			} else {
				p.wasGone[key] = true
			}
		}
	}
	if outdated || d.hasUnindexed() {
		d.Save(indexKey, d.nextIndex)
	}
}

// Close notes this client's newest files for later processes. It goes before the Dir's Close.
func (p *Pruner) Close() {
	if p.Dir != nil && p.Dir.hasUnindexed() {
		p.Dir.Save(indexKey, p.Dir.nextIndex)
	}
}

func (d *Dir) hasUnindexed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.unindexed) > 0
}

// readIndex takes a damaged index for an empty one: each file is listed again when it is saved.
func (d *Dir) readIndex() (keys []Key) {
	file, _ := os.ReadFile(d.pathOf(indexKey))
	content, _ := decode(fileName(d.db, d.namespace, indexKey), file)
	_ = json.Unmarshal(content, &keys)
	return keys
}

// nextIndex returns the index with this client's files and without those that have been
// removed, or nil if that leaves none.
func (d *Dir) nextIndex() []byte {
	d.mu.Lock()
	keys := d.unindexed
	d.unindexed = map[Key]struct{}{}
	d.mu.Unlock()
	for _, key := range d.readIndex() {
		if _, err := os.Stat(d.pathOf(key)); !errors.Is(err, fs.ErrNotExist) {
			keys[key] = struct{}{}
		}
	}
	if len(keys) == 0 {
		return nil
	}
	content, _ := json.Marshal(slices.Collect(maps.Keys(keys))) // strings always encode
	return content
}
