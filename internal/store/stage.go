package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/wire"
)

var unstageScript = script("unstage")

// makeRevision is applyWith for a script that may make a revision.
//
// A write of more than 4 MiB is staged first: this compares the values and puts the
// history entry in its place, which inside the script would block Redis several times
// as long. Readers look at no entry past the config's revision, and whoever makes that
// revision replaces it. If the config has changed meanwhile, the script compares again.
func (s *Store) makeRevision(ctx context.Context, script *redis.Script, name string, w write, ownKeys []string, ownArgs ...string) (int64, Receipt, error) {
	run := func() (int64, Receipt, error) { return s.applyWith(ctx, script, name, w, ownKeys, ownArgs...) }
	if w.Bytes() <= limits.ValueBytes {
		return run()
	}
	// If the script is going to refuse it for new declarations, find that out before sending so much.
	if declared, err := s.readFields(ctx, s.key(kindDeclarations, name), "stamp"); err != nil {
		return 0, Receipt{}, err
	} else if !w.Force && w.basis.schemas != declared.text(0) {
		return 0, Receipt{}, ErrUndeclared
	}
	current, err := s.NewConfigReader(name).Read(ctx)
	if err != nil {
		return 0, Receipt{}, err
	}
	comparison, entry := w.compare(current)
	if entry == "" {
		return run()
	}

	history, next := s.key(kindHistory, name), current.Revision+1
	placed, err := call(ctx, s, func(ctx context.Context) (bool, error) {
		return s.rdb.HSetNX(ctx, history, model.HistoryField(next), entry).Result()
	})
	if err != nil && !Refused(err) { // after a refusal, the script gives the reason or manages without
		return 0, Receipt{}, err
	}
	if placed {
		w.staged = comparison
	}
	revision, receipt, err := run()
	if err != nil && placed {
		// If this fails too, the next revision replaces the entry.
		_, _ = s.run(WithCallTimeout(ctx, time.Second), unstageScript, []string{s.key(KindConfig, name), history}, next)
	}
	return revision, receipt, err
}

// compare returns the comparison of w with a config as _apply.lua takes it, and w's history
// entry. Both are empty if w replaces no value, or is going to be refused.
func (w write) compare(current *model.Config) (comparison, entry string) {
	effective, changes := w.Effective(current.Lookup), map[string]bool{}
	for _, key := range effective.Keys() {
		changes[key] = true
	}
	var found []byte
	var latest int64
	before, after := map[string]string{}, effective.Set
	for _, key := range w.Keys() {
		old, known := current.Values[key]
		latest = max(latest, old.Time())
		switch {
		case !known:
			found = append(found, 'n') // NOTHING
		case !changes[key]:
			found = append(found, 's') // SAME
		case old.IsSet:
			found, before[key] = append(found, 'c'), old.Text // OTHER
		default:
			found = append(found, 'd') // TOMBSTONE
		}
	}
	texts := current.Texts()
	keys, bytes := len(texts)-len(before)+len(after), model.TotalBytes(texts)-model.TotalBytes(before)+model.TotalBytes(after)
	refused := w.IfVersion != "" && w.IfVersion != current.Tag || model.CheckSize(keys, bytes) != nil
	if len(before) == 0 || refused {
		return "", ""
	}
	entry = model.EncodeRevision(current.Confirmed, w.Note(), before, after)
	return wire.Pack(
		current.Version.String(), wire.Decimal(current.Revision+1), wire.Decimal(len(entry)), wire.Decimal(model.TotalBytes(before)), wire.Decimal(latest), string(found),
	), entry
}
