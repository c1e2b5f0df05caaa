package copies

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/saved"
)

// A savedCopy is a whole config as one struct schema last accepted it. Any copy can
// start a local copy or be written back; the schema matters only to a reader that
// rejects the newest.
type savedCopy struct {
	schema string
	config *model.Config
}

// anySchema stands for the schema of a copy that no struct has accepted: a watch's, or a snapshot's.
const anySchema = "any"

const (
	confirmEvery = 24 * time.Hour
	freshFor     = 7 * 24 * time.Hour
	// A copy that lags outdatedAfter behind another schema's is dropped: no build with its schema runs any more.
	outdatedAfter = 30 * 24 * time.Hour
)

// A validity says what a saved copy is worth once Redis has answered.
type validity int

const (
	fresh   validity = iota // it is written back, as a running client's copy would be
	stale                   // not confirmed for a week
	removed                 // of a config that has been deleted since
	foreign                 // of another Redis
)

func validityOf(earlier, current *model.Config) validity {
	switch {
	case current.RemovedSince(earlier):
		return removed
	case current.Contradicts(earlier):
		return foreign
	case current.Confirmed.Sub(earlier.Confirmed) > freshFor:
		return stale
	}
	return fresh
}

func fileKey(name, schema string) saved.Key {
	return saved.Key{Kind: "config", Name: name, Variant: schema}
}

// FileKey names the file that holds a config's copy for any struct.
func FileKey(name string) saved.Key { return fileKey(name, anySchema) }

func (s *Set) save(name, schema string, config *model.Config) {
	s.dir.Save(fileKey(name, schema), config.Encode)
}

func (s *Set) drop(name, schema string) { s.dir.Remove(fileKey(name, schema)) }

func (s *Set) savedSchemas(name string) []string { return s.dir.Variants(fileKey(name, "")) }

// Forget drops a config's saved copies.
func (s *Set) Forget(name string) {
	for _, schema := range s.savedSchemas(name) {
		s.drop(name, schema)
	}
}

// read returns nil if there is no good copy.
func (s *Set) read(name, schema string) *model.Config {
	content, ok := s.dir.Read(fileKey(name, schema))
	if !ok {
		return nil
	}
	config, err := model.DecodeConfig(content)
	if err != nil {
		s.dir.Unreadable(fileKey(name, schema), err)
	}
	return config
}

// readAll returns a config's copies, the last confirmed first, and drops the outdated.
func (s *Set) readAll(name string) (copies []savedCopy) {
	for _, schema := range s.savedSchemas(name) {
		if config := s.read(name, schema); config != nil {
			copies = append(copies, savedCopy{schema, config})
		}
	}
	slices.SortFunc(copies, func(a, b savedCopy) int { return b.config.Confirmed.Compare(a.config.Confirmed) })
	for i := len(copies) - 1; i > 0 && copies[0].config.Confirmed.Sub(copies[i].config.Confirmed) > outdatedAfter; i-- {
		s.drop(name, copies[i].schema)
		copies = copies[:i]
	}
	return copies
}

// Gone returns those of the files whose config has been deleted, and a watch's file that holds
// nothing and has no config. A config that Redis merely lacks keeps its files: they may be all
// that is left of it. A binding needs even an empty one, to start on its defaults in an outage.
func (s *Set) Gone(files []saved.Key) (gone []saved.Key) {
	var listed []string
	if s.link.Background(func(ctx context.Context) (err error) {
		listed, err = s.store.Configs(ctx)
		return err
	}) != nil {
		return nil
	}
	for _, file := range files {
		if _, exists := slices.BinarySearch(listed, file.Name); exists {
			continue
		}
		var current *model.Config
		if s.link.Background(func(ctx context.Context) (err error) {
			current, err = s.store.NewConfigReader(file.Name).Read(ctx)
			return err
		}) != nil {
			return gone
		}
		if c := s.read(file.Name, file.Variant); c != nil && (current.RemovedSince(c) || file.Variant == anySchema && len(c.Texts()) == 0) {
			gone = append(gone, file)
		}
	}
	return gone
}
