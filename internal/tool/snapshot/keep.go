package snapshot

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/task"
)

// listInterval is how often a Keeper looks for new configs.
const listInterval = time.Second

// A Keeper watches every config of a namespace. Its client saves what is watched and
// writes it back, in place of processes whose Redis user may not. The Keeper adds the
// list of the names, so that it finds the files after a restart, and Restore does too.
type Keeper struct {
	client *rollcall.Client
	store  *store.Store
	dir    *saved.Dir
	log    *slog.Logger

	contents Contents // as saved
	configs  map[string]*kept
	failing  map[string]bool // the subjects whose failure has been logged
}

type kept struct {
	states   <-chan rollcall.ConfigState // nil until it is watched
	stop     context.CancelFunc
	revision int64
	empty    bool
}

// NewKeeper fails unless it can write to path, which must be the client's StateDir.
func NewKeeper(client *rollcall.Client, path string, log *slog.Logger) (*Keeper, error) {
	k := &Keeper{client: client, log: log, configs: map[string]*kept{}, failing: map[string]bool{}}
	k.store, k.dir = open(client, path, log)
	k.contents, _ = readContents(k.dir)
	for _, config := range k.contents.Configs {
		k.configs[config.Name] = &kept{revision: config.Revision}
	}
	if err := k.dir.Write(contentsKey, k.contents.encode()); err != nil {
		return nil, fmt.Errorf("cannot save in %s: %w", path, err)
	}
	return k, nil
}

// Run returns when ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for {
		k.update(ctx)
		if task.Sleep(ctx, listInterval) != nil {
			return
		}
	}
}

func (k *Keeper) update(ctx context.Context) {
	listing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	listed, listErr := k.store.Configs(listing)
	k.note(ctx, "the list of configs", listErr)
	for _, name := range listed {
		if k.configs[name] == nil {
			k.configs[name] = new(kept)
		}
	}

	var configs []Config
	for _, name := range slices.Sorted(maps.Keys(k.configs)) {
		c := k.configs[name]
		k.note(ctx, "config "+name, c.follow(ctx, k.client.Config(name)))
		if _, isListed := slices.BinarySearch(listed, name); listErr == nil && !isListed && c.empty && k.isDeleted(ctx, name) {
			c.stop()
			delete(k.configs, name)
			k.note(ctx, "config "+name, k.dir.Write(copies.FileKey(name), nil))
			continue
		}
		configs = append(configs, Config{Name: name, Revision: c.revision})
	}
	if !slices.Equal(configs, k.contents.Configs) {
		next := Contents{Services: k.contents.Services, Configs: configs}
		err := k.dir.Write(contentsKey, next.encode())
		if k.note(ctx, "the saved list of configs", err); err == nil {
			k.contents = next
		}
	}
}

// isDeleted tells a config that was deleted from one that Redis has lost, which is not listed either.
func (k *Keeper) isDeleted(ctx context.Context, name string) bool {
	config, err := readConfig(ctx, k.store, name)
	return err == nil && config.IsRemoved()
}

// follow starts the watch if need be, and takes its latest state.
func (c *kept) follow(ctx context.Context, config *rollcall.Config) (err error) {
	if c.states == nil {
		ctx, c.stop = context.WithCancel(ctx)
		if c.states, err = config.Watch(ctx); err != nil {
			c.stop()
			return err
		}
	}
	select {
	case state, open := <-c.states:
		if open {
			c.revision, c.empty = state.Revision, len(state.Entries) == 0
		}
	default:
	}
	return nil
}

// note logs a failure once for as long as it lasts.
func (k *Keeper) note(ctx context.Context, subject string, err error) {
	switch {
	case err == nil:
		delete(k.failing, subject)
	case ctx.Err() == nil && !k.failing[subject]:
		k.failing[subject] = true
		k.log.Warn("--keep-configs fails, and will try again", "for", subject, "error", err)
	}
}
