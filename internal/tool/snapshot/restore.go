package snapshot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// An Outcome is what Restore has done with one config, or would do.
type Outcome string

// The outcomes.
const (
	Restored Outcome = "restored"
	Current  Outcome = "current" // Redis has all of the copy, or later values
	Deleted  Outcome = "deleted" // on purpose, after the copy was saved; it stays so
	Failed   Outcome = "failed"
)

// A Restoration is the result for one config. It holds no value.
type Restoration struct {
	Name     string   `json:"name"`
	Outcome  Outcome  `json:"outcome"`
	Revision int64    `json:"revision"`        // in Redis afterwards
	Keys     []string `json:"keys"`            // those that get another value, or are unset
	Error    string   `json:"error,omitempty"` // why it has Failed
}

// Restore writes back what Redis lacks of the configs in path, as a client does from its
// own copy: key by key, the later write stays. A config that fails does not stop the
// others, but an outage does. Instances are left to register again.
func Restore(ctx context.Context, client *rollcall.Client, path string, dryRun bool) ([]Restoration, error) {
	s, dir := open(client, path, slog.New(slog.DiscardHandler))
	contents, ok := readContents(dir)
	if !ok {
		return nil, fmt.Errorf("%s has no readable snapshot of namespace %q in DB %d", path, inside.Of(client).Namespace, s.DB())
	}
	results := []Restoration{}
	for _, config := range contents.Configs {
		local, err := readCopy(dir, config.Name)
		var result Restoration
		if err == nil {
			result, err = restoreConfig(ctx, s, config.Name, local, dryRun)
			if !errors.Is(err, errForeign) && store.Unavailable(err) {
				return results, fmt.Errorf("config %q: %w", config.Name, err)
			}
		}
		if err != nil {
			result = Restoration{Name: config.Name, Outcome: Failed, Keys: []string{}, Error: err.Error()}
		}
		results = append(results, result)
	}
	return results, nil
}

func readCopy(dir *saved.Dir, name string) (*model.Config, error) {
	content, ok := dir.Read(copies.FileKey(name))
	if !ok {
		return nil, errors.New("its file is missing, unreadable or damaged")
	}
	return model.DecodeConfig(content)
}

var errForeign = errors.New("Redis has earlier writes that the copy does not know, so the copy is of another Redis") //nolint:staticcheck // a name

func restoreConfig(ctx context.Context, s *store.Store, name string, local *model.Config, dryRun bool) (Restoration, error) {
	for conflicts := 1; ; conflicts++ {
		remote, err := readConfig(ctx, s, name, local)
		if err != nil {
			return Restoration{}, err
		}
		result, err := writeBack(ctx, s, name, local, remote, dryRun)
		if anotherCameFirst := errors.Is(err, store.ErrConflict); !anotherCameFirst {
			return result, err
		}
		if err := task.Sleep(ctx, task.Backoff(conflicts, callTimeout/10)); err != nil {
			return Restoration{}, err
		}
	}
}

func writeBack(ctx context.Context, s *store.Store, name string, local, remote *model.Config, dryRun bool) (Restoration, error) {
	result := Restoration{Name: name, Outcome: Current, Revision: remote.Revision, Keys: []string{}}
	if remote.RemovedSince(local) {
		result.Outcome = Deleted
		return result, nil
	}
	if remote.Contradicts(local) {
		return result, errForeign
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	merge, err := s.Merge(ctx, name, local, remote)
	if err != nil || !merge.Needed() {
		return result, err
	}
	result.Outcome, result.Revision, result.Keys = Restored, merge.Revision(), append(result.Keys, merge.Lacking()...)
	if !dryRun {
		_, err = s.WriteBack(ctx, name, merge, encryption.ForWriteBack)
	}
	return result, err
}
