package ops

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/reserved"
)

// An Edit completes the change of a Request from the config's current state. It is called
// again if someone else writes before the change lands, unless its result has an IfVersion.
type Edit func(ctx context.Context, cfg *rollcall.Config, now rollcall.ConfigState, change rollcall.Change) (rollcall.Change, error)

// Rollback makes a config as it was after revision; 0 is all defaults.
func Rollback(revision int64) Edit {
	return func(ctx context.Context, cfg *rollcall.Config, now rollcall.ConfigState, change rollcall.Change) (rollcall.Change, error) {
		back, err := cfg.PlanRollback(ctx, revision)
		change.Set, change.Delete, change.Comment = back.Set, back.Delete, cmp.Or(change.Comment, back.Comment)
		change.IfVersion = now.Version // if someone writes meanwhile, the operator should look again
		return change, err
	}
}

// ErrUndone means that RollbackLast would bring back a revision that was rejected.
var ErrUndone = errors.New("rollcall: the revision has been undone")

// RollbackLast is the [Edit] that makes a config as it was before its last revision.
func RollbackLast(ctx context.Context, cfg *rollcall.Config, now rollcall.ConfigState, change rollcall.Change) (rollcall.Change, error) {
	history, err := cfg.History(ctx)
	if err != nil {
		return change, err
	}
	previous := max(now.Revision-1, 0)
	if len(history) > 0 && isUndo(history[0]) {
		return change, errs.New(ErrUndone, "revision %d was rejected and has been undone; name the revision to go back to", previous)
	}
	return Rollback(previous)(ctx, cfg, now, change)
}

func isUndo(r rollcall.Revision) bool {
	return r.Undoes != 0 || strings.HasPrefix(r.Comment, undoComment)
}

// An Import brings a config in line with a file. A key whose value is Mask stays as it is.
type Import struct {
	Config      string
	Values      map[string]string
	Prune       bool // unsets the keys that Values lacks, but for live state
	KeepSecrets bool // exempts secrets from Prune
}

// Edit is the import's [Edit].
func (im Import) Edit(_ context.Context, _ *rollcall.Config, now rollcall.ConfigState, change rollcall.Change) (rollcall.Change, error) {
	if !change.Force && len(change.Secrets) == 0 && im.mayExposeSecrets(now) {
		return change, errs.New(rollcall.ErrInvalid, "the file is of an encrypted config, but neither it nor config %q says which keys are secret, "+
			"so all would be stored in plain text; name each with --secret, or add --force if the file has no secret", im.Config)
	}
	keys := im.change(now)
	change.Set, change.Delete = keys.Set, keys.Delete
	return change, nil
}

// mayExposeSecrets recognizes an export of an encrypted config with its secrets decrypted, on
// its way into a Redis that lacks the config: the file has recipients and keys that are not
// set, and neither it nor the config shows any secret. That a running process has declared
// those keys proves nothing, since a secret may have had a mark and no tag.
func (im Import) mayExposeSecrets(now rollcall.ConfigState) bool {
	for key, e := range now.Entries {
		if e.Secret && key != reserved.Recipients {
			return false
		}
	}
	addsKey := false
	for key, value := range im.Values {
		if value == Mask || encryption.IsEncrypted(value) {
			return false
		}
		addsKey = addsKey || !now.Entries[key].IsSet && key != reserved.Recipients
	}
	return addsKey && encryption.RecipientsIn(model.Change{Set: im.Values}) != nil
}

func (im Import) change(now rollcall.ConfigState) rollcall.Change {
	hasDeclarations := slices.ContainsFunc(slices.Collect(maps.Values(now.Entries)), func(e rollcall.Entry) bool { return e.Type != "" })
	if im.Config == rollcall.RoutesConfig {
		im.Values = inUsualSpelling(im.Values, now)
	}
	change := rollcall.Change{Set: map[string]string{}}
	for key, value := range im.Values {
		// A value that stays is set too: it then counts as written now, and wins over one
		// that Redis has lost and a process brings back. But Apply would refuse a key that
		// is no longer declared, and an export must read back.
		old := now.Entries[key]
		isLeftOver := hasDeclarations && old.Type == "" && old.IsSet && old.Value == value
		if value != Mask && !isLeftOver {
			change.Set[key] = value
		}
	}
	for key, old := range now.Entries {
		_, listed := im.Values[key]
		if kept := listed || old.Secret && im.KeepSecrets || reserved.IsLiveState(im.Config, key); im.Prune && old.IsSet && !kept {
			change.Delete = append(change.Delete, key)
		}
	}
	slices.Sort(change.Delete)
	return change
}
