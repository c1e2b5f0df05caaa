package copies

import (
	"context"
	"slices"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/saved"
)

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
