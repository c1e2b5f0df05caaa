package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

var unstageScript = script("unstage")

// applyStaged is Apply for a large write. It does here what would block Redis for
// long inside the script: it compares the values, and puts the history entry in its
// place. Readers look at no entry past the config's revision, and whoever makes
// that revision replaces it.
func (s *Store) applyStaged(ctx context.Context, name string, w write) (int64, Receipt, error) {
	var declared *redis.SliceCmd
	if _, err := s.read(ctx, func(p redis.Pipeliner) { declared = p.HMGet(ctx, s.key(kindDeclarations, name), "stamp") }); err != nil {
		return 0, Receipt{}, err
	}
	if !w.Force && w.schemasVersion != reply(declared.Val()).text(0) {
		return 0, Receipt{}, ErrUndeclared
	}
	current, err := s.NewConfigReader(name).Read(ctx)
	if err != nil {
		return 0, Receipt{}, err
	}
	survey, entry := w.surveyOf(current)
	if entry == "" {
		return s.applyWith(ctx, applyScript, name, w, nil)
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
	revision, receipt, err := s.applyWith(ctx, applyScript, name, w, nil)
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
			letters = append(letters, 's') // the same
			continue
		case old.IsSet:
			letters, before[key] = append(letters, 'c'), old.Text // changed
		case known:
			letters = append(letters, 'd') // it was deleted
		default:
			letters = append(letters, 'n') // new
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
