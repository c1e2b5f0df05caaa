package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

var (
	restoreScript    = script("_changes", "_config", "restore")
	rememberedScript = script("remembered")
	lockScript       = script("writeback_lock")
)

const (
	kindWriteBackLock Kind = "turn"
	writeBackLockKept      = 5 * time.Second
)

// Merge joins local, an earlier copy, with remote, the config as Redis holds it now. It writes nothing.
func (s *Store) Merge(ctx context.Context, name string, local, remote *model.Config) (*model.Merge, error) {
	overwritten, err := s.remembered(ctx, name, model.Doubtful(local, remote))
	if err != nil {
		return nil, err
	}
	return model.NewMerge(local, remote, overwritten), nil
}

// WriteBack stores the result of a merge, and returns it. ErrConflict says to read again: the
// config has changed since it was read for the merge, or another client is writing it back.
func (s *Store) WriteBack(ctx context.Context, name string, m *model.Merge, conversionFor model.ConversionFor) (*model.Config, error) {
	token := NewToken()
	w, err := m.ConvertedWriteBack(token, name, conversionFor)
	if err != nil {
		return nil, err
	}
	merged, set := w.Result, wire.Pack(w.SetFields...)
	bytes := len(set)
	args := []any{
		w.Over.String(), merged.Version.Counter, flag(w.RestartHistory), flag(merged.IsRemoved()),
		set, wire.Pack(w.DeleteFields...), merged.Revision + 1 - int64(len(w.History)),
	}
	for _, entry := range w.History {
		args, bytes = append(args, entry.Text, entry.Size), bytes+len(entry.Text)
	}
	if bytes > chunkBytes {
		if err := s.lockWriteBack(ctx, name, w.Over); err != nil {
			return nil, err
		}
	}
	receipt, err := receiptOf(s.runRecorded(ctx, restoreScript, Description{Action: ActionWriteBack, Name: name}, token, nil, args...))
	if err != nil {
		return nil, err
	}
	merged.Version = receipt.Version
	return merged, nil
}

// remembered returns which of the writes Redis remembers.
func (s *Store) remembered(ctx context.Context, name string, writes []model.Write) (map[model.Write]bool, error) {
	had := map[model.Write]bool{}
	slices.Sort(writes)
	for part := range slices.Chunk(slices.Compact(writes), perScript) {
		r, err := s.run(ctx, rememberedScript, []string{s.key(kindHistory, name), s.key(kindWrites, name)}, arguments(part)...)
		if err != nil {
			return nil, err
		}
		for i, write := range part {
			had[write] = r.number(i) == 1
		}
	}
	return had, nil
}

// lockWriteBack keeps a whole fleet from sending the same large values at once, which
// Redis would have to buffer.
func (s *Store) lockWriteBack(ctx context.Context, name string, at Version) error {
	r, err := s.run(ctx, lockScript, []string{s.key(kindWriteBackLock, name), s.key(KindConfig, name)}, at.String(), s.token, writeBackLockKept.Milliseconds())
	return cmp.Or(err, r.err())
}
