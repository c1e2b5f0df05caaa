package declared

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/store"
)

// A Checker compares changes with their config's declarations. It remembers those that it has
// read, so most writes take one round trip: the write's script refuses the change if they are out
// of date, and the Checker then reads them again. It is safe for concurrent use.
type Checker struct {
	store *store.Store

	mu      sync.Mutex
	configs map[string]memory
}

// A memory is what a Checker has last read of one config.
type memory struct {
	keys      Keys
	secrets   *model.Config // has no values, and only tells which keys are secret
	encrypted bool          // now, or at some time
	basis     store.Basis
}

// NewChecker does no I/O.
func NewChecker(s *store.Store) *Checker { return &Checker{store: s, configs: map[string]memory{}} }

// allows reports whether change may be sent without reading the config first. One with a
// secret never may: the config could be encrypted by now, and Redis would see the
// secret in the script's arguments, though it would refuse to store it.
func (m memory) allows(change model.Change) bool {
	if m.encrypted || len(change.Secrets) > 0 || encryption.InChange(change) || slices.ContainsFunc(change.SetKeys(), m.secrets.IsSecret) {
		return false
	}
	return change.Force || m.keys.check(change, m.secrets) == nil
}

var (
	errRecipientsChanged = errs.New(errs.ErrConflict, "its recipients changed during the write; nothing was written")
	errEncryptionLost    = errs.New(errs.ErrConflict, "its secrets were encrypted, and Redis has lost that; try again when a process "+
		"has written it back, or run rollcall config encrypt")
)

// Send calls send with change as it is to be stored, if that is forced or fits the config's
// declarations. It starts again each time send gives [store.ErrUndeclared], and refuses
// a change only on what it has just read.
func (c *Checker) Send(ctx context.Context, config string, change model.Change, send func(model.Change, store.Basis) error) error {
	c.mu.Lock()
	known, isKnown := c.configs[config]
	c.mu.Unlock()
	if isKnown && known.allows(change) {
		if err := send(change, known.basis); !errors.Is(err, store.ErrUndeclared) {
			return err
		}
	}
	_, setsRecipients := change.Set[reserved.Recipients]
	for first := (*model.Config)(nil); ; {
		overview, err := c.store.ReadOverview(ctx, config, false)
		if err != nil {
			return err
		}
		now := overview.Config
		switch first = cmp.Or(first, now); {
		case known.encrypted && !now.HasRecipientsKey() && !setsRecipients:
			return errEncryptionLost
		case first.Values[reserved.Recipients].Text != now.Values[reserved.Recipients].Text:
			return errRecipientsChanged
		}
		c.remember(config, overview)
		if !change.Force {
			if err := By(overview.Schemas).check(change, now); err != nil {
				return err
			}
		}
		sealed, err := encryption.Seal(config, change, now)
		if err != nil {
			return err
		}
		if err := send(sealed, overview.Basis); !errors.Is(err, store.ErrUndeclared) {
			return err
		}
	}
}

// configsKept bounds a Checker's memory.
const configsKept = 1000

func (c *Checker) remember(config string, overview store.Overview) {
	schemas := slices.Clone(overview.Schemas)
	for i := range schemas {
		schemas[i].Running = true // any of them may be, by the time of the next write
	}
	known := memory{By(schemas), new(model.Config).WithSecrets(overview.Config.SecretKeys()), overview.Config.HasRecipientsKey(), overview.Basis}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.configs) >= configsKept {
		clear(c.configs)
	}
	c.configs[config] = known
}
