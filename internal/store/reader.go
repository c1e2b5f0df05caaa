package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

var (
	snapshotScript = script("snapshot")
	valuesScript   = script("values")
	chunkScript    = script("chunk")
)

const (
	kindChunks Kind = "pieces"

	// chunkBytes bounds the values in one reply. A reader waits for each before it
	// asks for the next, so Redis buffers no more for it than for a large event.
	chunkBytes = 64 << 10
	chunksKept = time.Minute
)

// A ConfigReader takes snapshots of one config. A large one comes in chunks, and
// a Read that fails leaves what it has fetched to the next. It is not safe for concurrent use.
type ConfigReader struct {
	// Progress, if not nil, is called after each chunk.
	Progress func()

	s       *Store
	name    string
	fetched map[string]*download // by key
}

// A download is a value, or its beginning.
type download struct {
	write string // as Write.ID
	size  int
	text  strings.Builder
}

// NewConfigReader does no I/O.
func (s *Store) NewConfigReader(name string) *ConfigReader {
	return &ConfigReader{s: s, name: name, fetched: map[string]*download{}}
}

func (r *ConfigReader) key() string { return r.s.key(KindConfig, r.name) }

func (r *ConfigReader) run(ctx context.Context, script *redis.Script, args ...any) (reply, error) {
	return r.s.run(ctx, script, []string{r.key(), r.s.key(kindChunks, r.name)}, args...)
}

// Read takes a snapshot. Large values that one of known has are not fetched.
func (r *ConfigReader) Read(ctx context.Context, known ...*model.Config) (*model.Config, error) {
	hash, now, err := r.readSmall(ctx)
	if hash == nil && err == nil {
		hash, now, err = r.readLarge(ctx, known)
	}
	if err != nil {
		return nil, err
	}
	clear(r.fetched)
	return model.FromHash(hash, now)
}

// readSmall returns nil if the config does not fit in one reply.
func (r *ConfigReader) readSmall(ctx context.Context) (map[string]string, time.Time, error) {
	answer, err := r.run(ctx, snapshotScript, chunkBytes)
	if err != nil || answer.number(1) == 0 {
		return nil, time.Time{}, err
	}
	hash := map[string]string{}
	for pair := range slices.Chunk(answer.list(2), 2) {
		hash[pair.text(0)] = pair.text(1)
	}
	return hash, time.UnixMicro(wire.Integer(answer.text(0))), nil
}

// readLarge lists the config's writes and fetches the values that are new, until
// it has every value of one listing.
func (r *ConfigReader) readLarge(ctx context.Context, known []*model.Config) (map[string]string, time.Time, error) {
	asked := map[string]bool{}
	for _, field := range model.HeadFields {
		asked[field] = true
	}
	for _, config := range known {
		for key := range config.Values {
			asked[model.WritePrefix+key], asked[model.TimePrefix+key] = true, true
		}
	}
	for range 10 {
		hash, now, err := r.list(ctx, asked)
		if errors.Is(err, ErrConflict) {
			continue
		} else if err != nil {
			return nil, now, err
		}
		missing := r.fill(hash, asked, known)
		if err := r.fetch(ctx, missing); err != nil {
			return nil, now, err
		}
		if missing = r.fill(hash, asked, known); len(missing) == 0 {
			return hash, now, nil
		}
		// These have been written again since the listing. A value that is written all the time
		// would never match it, so the next listing reads the small ones itself.
		for _, key := range missing {
			if d := r.fetched[key]; d.size <= chunkBytes/16 {
				asked[model.ValuePrefix+key] = true
			}
		}
	}
	// Writes keep coming between the calls, so read it all with one command, which no write can interrupt.
	return r.s.readHash(ctx, r.key())
}

// list returns the names of all of the config's fields, with the values of those that are
// in asked. ErrConflict says to list again: a write came between its commands, or it has
// found keys that the caller did not know, and added their write times to asked.
func (r *ConfigReader) list(ctx context.Context, asked map[string]bool) (map[string]string, time.Time, error) {
	groups := slices.Collect(slices.Chunk(slices.Collect(maps.Keys(asked)), 1000))
	var fields *redis.StringSliceCmd
	var before, after *redis.SliceCmd
	values := make([]*redis.SliceCmd, len(groups))
	now, err := r.s.read(ctx, func(p redis.Pipeliner) {
		before, fields = p.HMGet(ctx, r.key(), "v"), p.HKeys(ctx, r.key())
		for i, group := range groups {
			values[i] = p.HMGet(ctx, r.key(), group...)
		}
		after = p.HMGet(ctx, r.key(), "v")
	})
	if err != nil {
		return nil, now, err
	}
	if reply(before.Val()).text(0) != reply(after.Val()).text(0) {
		err = ErrConflict
	}
	hash := make(map[string]string, len(fields.Val()))
	for _, field := range fields.Val() {
		hash[field] = ""
		if !asked[field] && (strings.HasPrefix(field, model.WritePrefix) || strings.HasPrefix(field, model.TimePrefix)) {
			asked[field], err = true, ErrConflict
		}
	}
	for i, group := range groups {
		for j, value := range values[i].Val() {
			if text, ok := value.(string); ok {
				hash[group[j]] = text
			}
		}
	}
	return hash, now, err
}

// fill puts into a listing the values that are at hand, and returns the keys of the others.
func (r *ConfigReader) fill(hash map[string]string, asked map[string]bool, known []*model.Config) (missing []string) {
	for field := range hash {
		key, isValue := strings.CutPrefix(field, model.ValuePrefix)
		if !isValue || asked[field] {
			continue
		}
		write := model.Write(hash[model.WritePrefix+key]).ID()
		hasWrite := func(c *model.Config) bool {
			old := c.Values[key]
			return old.IsSet && old.Write != "" && old.Write.ID() == write
		}
		if i := slices.IndexFunc(known, hasWrite); i >= 0 {
			hash[field] = known[i].Values[key].Text
		} else if d := r.fetched[key]; d != nil && d.write == write && d.text.Len() == d.size {
			hash[field] = d.text.String()
		} else {
			missing = append(missing, key)
		}
	}
	return missing
}

// fetch downloads the values that keys have now. One that changes meanwhile is left unfinished.
func (r *ConfigReader) fetch(ctx context.Context, keys []string) error {
	for len(keys) > 0 {
		answer, err := r.run(ctx, valuesScript, append([]any{chunkBytes}, arguments(keys[:min(len(keys), perScript)])...)...)
		if err != nil {
			return err
		}
		for i, key := range keys[:len(answer)] {
			found := answer.list(i)
			write, size := model.Write(found.text(0)).ID(), int(found.number(1))
			d := r.fetched[key]
			if d == nil || d.write != write || d.size != size {
				d = &download{write: write, size: size}
				d.text.Grow(size)
				r.add(d, found.text(2))
				r.fetched[key] = d
			}
			if err := r.fetchChunks(ctx, key, d); err != nil && !errors.Is(err, ErrConflict) {
				return fmt.Errorf("key %q, after %d of %d bytes: %w", key, d.text.Len(), d.size, err)
			}
		}
		keys = keys[len(answer):]
	}
	return nil
}

func (r *ConfigReader) add(d *download, chunk string) {
	d.text.WriteString(chunk)
	if r.Progress != nil {
		r.Progress()
	}
}

// fetchChunks reads each chunk with a plain command. If Redis has none ready for this
// value, it runs the script that makes them.
func (r *ConfigReader) fetchChunks(ctx context.Context, key string, d *download) error {
	label := fmt.Sprintf("%s %d %d", d.write, d.size, chunkBytes)
	for d.text.Len() < d.size {
		number := d.text.Len() / chunkBytes
		answer, err := r.s.readFields(ctx, r.s.key(kindChunks, r.name), "of:"+key, wire.Decimal(number)+":"+key)
		if err != nil {
			return err
		}
		if answer.text(0) != label || answer.text(1) == "" {
			if answer, err = r.run(ctx, chunkScript, key, d.write, d.size, chunkBytes, number, chunksKept.Milliseconds()); err != nil {
				return err
			}
			if err := answer.err(); err != nil {
				return err
			}
		}
		r.add(d, answer.text(1))
	}
	return nil
}
