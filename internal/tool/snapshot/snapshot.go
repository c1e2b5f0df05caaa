// Package snapshot fills a state directory with a whole namespace, for processes
// that have no disk of their own, keeps its configs there up to date, and puts them back.
package snapshot

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/copies"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/registry/endpoints"
	"github.com/rollcall/rollcall/internal/saved"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/wire"
)

// Contents are what a snapshot has saved, in the order of the names.
type Contents struct {
	Services []Service `json:"services"`
	Configs  []Config  `json:"configs"`
}

// A Service is one saved list.
type Service struct {
	Name      string `json:"name"`
	Instances int    `json:"instances"`
}

// A Config is one saved copy.
type Config struct {
	Name     string `json:"name"`
	Revision int64  `json:"revision"`
	Lost     bool   `json:"lost,omitempty"` // by Redis, so that an earlier snapshot's copy was kept
}

// contentsKey names the file that tells the next snapshot what this one has saved,
// since the other files' names are hashes.
var contentsKey = saved.Key{Kind: "snapshot"}

func (c Contents) encode() []byte { return []byte(wire.JSON(c)) }

func readContents(dir *saved.Dir) (contents Contents, ok bool) {
	text, ok := dir.Read(contentsKey)
	ok = ok && json.Unmarshal(text, &contents) == nil
	return contents, ok
}

// open returns the client's store, and its namespace's part of the directory.
func open(client *rollcall.Client, path string, log *slog.Logger) (*store.Store, *saved.Dir) {
	in := inside.Of(client)
	return in.Store, saved.Open(path, in.Store.DB(), in.Namespace, log)
}

// callTimeout bounds each read of a list or of a chunk of a config.
const callTimeout = 10 * time.Second

// A file is to be written or, without content, removed.
type file struct {
	key     saved.Key
	content []byte
}

type snapshot struct {
	store    *store.Store
	earlier  Contents
	contents Contents
	files    []file

	running, lapsed int // leases
}

// Take saves every service and config in path. It writes nothing until it has read
// them all, and refuses an empty namespace, which is a misspelt or a lost one.
func Take(ctx context.Context, client *rollcall.Client, path string) (Contents, error) {
	st, dir := open(client, path, slog.New(slog.DiscardHandler))
	s := snapshot{store: st, contents: Contents{[]Service{}, []Config{}}}
	s.earlier, _ = readContents(dir) // without it, the files of names that have gone merely stay
	if err := s.read(ctx); err != nil {
		return Contents{}, fmt.Errorf("nothing was saved: %w", err)
	}
	for _, f := range append(s.files, file{contentsKey, s.contents.encode()}) {
		if err := dir.Write(f.key, f.content); err != nil {
			return Contents{}, fmt.Errorf("cannot save in %s: %w", path, err)
		}
	}
	return s.contents, nil
}

func (s *snapshot) read(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	services, _, err := s.store.IndexedServices(listing)
	if err != nil {
		return err
	}
	configs, err := s.store.Configs(listing)
	if err != nil {
		return err
	}
	if len(services)+len(configs) == 0 {
		return errors.New("the namespace has no services and no configs")
	}
	for _, service := range s.earlier.Services {
		services = append(services, service.Name)
	}
	listed := slices.Clone(configs)
	for _, config := range s.earlier.Configs {
		configs = append(configs, config.Name)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(services))) {
		if err := s.addService(ctx, name); err != nil {
			return fmt.Errorf("service %q: %w", name, err)
		}
	}
	if s.lapsed > s.running {
		return errors.New("most instances' leases have lapsed, as when Redis refuses writes or has just returned; try again")
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(configs))) {
		if err := s.addConfig(ctx, name, slices.Contains(listed, name)); err != nil {
			return fmt.Errorf("config %q: %w", name, err)
		}
	}
	return nil
}

func (s *snapshot) addService(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, records, err := s.store.ReadService(ctx, name)
	if err != nil {
		return err
	}
	for _, r := range records.Good {
		// A sweep's mark lasts for a TTL, but for a week under an operator's drain.
		if r.State == store.Expired && !r.Drained() {
			s.lapsed++
		}
	}
	listed := slices.DeleteFunc(records.Good, func(r store.Record) bool { return r.State != store.Live })
	var ids []string
	for _, r := range listed {
		ids = append(ids, r.ID)
	}
	lapsed, err := s.store.Lapsed(ctx, name, ids) // nobody may have swept them
	if err != nil {
		return err
	}
	live := slices.DeleteFunc(listed, func(r store.Record) bool { return lapsed[r.ID] })
	s.running, s.lapsed = s.running+len(live), s.lapsed+len(lapsed)
	s.files = append(s.files, file{endpoints.FileKey(name), store.EncodeList(live)})
	if len(live) > 0 {
		s.contents.Services = append(s.contents.Services, Service{name, len(live)})
	}
	return nil
}

// readConfig does not fetch the large values that one of known has.
func readConfig(ctx context.Context, s *store.Store, name string, known ...*model.Config) (*model.Config, error) {
	return s.NewConfigReader(name).Read(store.WithCallTimeout(ctx, callTimeout), known...)
}

// addConfig needs to know whether Redis lists the name, since a deleted config may be bound again.
func (s *snapshot) addConfig(ctx context.Context, name string, listed bool) error {
	config, err := readConfig(ctx, s.store, name)
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	schemas, _, err := s.store.ReadSchemas(bounded, name, "")
	if err != nil {
		return err
	}
	i := slices.IndexFunc(s.earlier.Configs, func(c Config) bool { return c.Name == name })
	switch {
	case config.IsRemoved() && !listed:
		s.files = append(s.files, file{copies.FileKey(name), nil})
	case config.Revision == 0 && i >= 0 && s.earlier.Configs[i].Revision > 0:
		s.contents.Configs = append(s.contents.Configs, Config{name, s.earlier.Configs[i].Revision, true})
	default:
		s.files = append(s.files, file{copies.FileKey(name), config.WithSchemas(schemas).Encode()})
		s.contents.Configs = append(s.contents.Configs, Config{Name: name, Revision: config.Revision})
	}
	return nil
}
