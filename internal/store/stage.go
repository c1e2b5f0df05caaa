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
// revision replaces it. The script still decides, and ignores a survey that is out of date.
func (s *Store) makeRevision(ctx context.Context, script *redis.Script, name string, w write, ownKeys []string, ownArgs ...string) (int64, Receipt, error) {
	run := func() (int64, Receipt, error) { return s.applyWith(ctx, script, name, w, ownKeys, ownArgs...) }
	if w.Bytes() <= limits.ValueBytes {
		return run()
	}
	// Spare the transfers of a write that is going to be sent again.
	var declared *redis.SliceCmd
	if _, err := s.read(ctx, func(p redis.Pipeliner) { declared = p.HMGet(ctx, s.key(kindDeclarations, name), "stamp") }); err != nil {
		return 0, Receipt{}, err
	}
	if !w.Force && w.basis.schemas != reply(declared.Val()).text(0) {
		return 0, Receipt{}, ErrUndeclared
	}
	current, err := s.NewConfigReader(name).Read(ctx)
	if err != nil {
		return 0, Receipt{}, err
	}
	survey, entry := w.surveyOf(current)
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
		w.survey = survey
	}
	revision, receipt, err := run()
	if err != nil && placed {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		// If this fails too, the next revision replaces the entry.
		_, _ = s.run(ctx, unstageScript, []string{s.key(KindConfig, name), history}, next)
	}
	return revision, receipt, err
}

// surveyOf returns the survey that _apply.lua takes, and w's history entry. Both
// are empty if w replaces nothing, or is going to be refused.
func (w write) surveyOf(current *model.Config) (survey, entry string) {
	var letters []byte
	var latest int64
	before, after := map[string]string{}, map[string]string{}
	for _, key := range w.Keys() {
		old, known := current.Values[key]
		text, isSet := w.Set[key]
		latest = max(latest, old.Time())
		switch {
		case known && old.IsSet == isSet && old.Text == text:
			letters = append(letters, 's') // SAME
			continue
		case old.IsSet:
			letters, before[key] = append(letters, 'c'), old.Text // OTHER
		case known:
			letters = append(letters, 'd') // TOMBSTONE
		default:
			letters = append(letters, 'n') // NOTHING
		}
		if isSet {
			after[key] = text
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
		current.Version.String(), wire.Decimal(current.Revision+1), wire.Decimal(len(entry)), wire.Decimal(model.TotalBytes(before)), wire.Decimal(latest), string(letters),
	), entry
}
