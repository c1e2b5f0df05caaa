package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/inside"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/store"
)

// A Conversion asks that a config's secrets, and those in its history, be encrypted
// to some recipients, or stored in plain text.
type Conversion struct {
	Config          string
	To              string // public keys, or "none"; empty for the recipients that it has
	Author, Comment string
	Force           bool // asks no process
	DryRun          bool
}

// Converted is what a Conversion did, or would do.
type Converted struct {
	Revision   int64    `json:"revision"`
	Written    bool     `json:"written"`
	Recipients []string `json:"recipients"` // their fingerprints
	Keys       []string `json:"keys"`       // whose stored texts change
	Revisions  int      `json:"revisions"`  // of the history, in which an old value changes
	Exposed    []string `json:"exposed"`    // the secrets that were in plain text, now or in the history
	Unreadable int      `json:"unreadable"` // old values that no key decrypts; they stay as they are

	Verdicts []Verdict `json:"-"`
}

// Convert makes one revision, unless nothing is to be converted. Only a change of
// recipients needs a private key. The error is ErrRejected if a running binding could
// not decrypt afterwards.
func (o Operator) Convert(ctx context.Context, c Conversion) (Converted, error) {
	for {
		done, err := o.tryConvert(ctx, c)
		if anotherCameFirst := errors.Is(err, store.ErrConflict); !anotherCameFirst {
			return done, err
		}
	}
}

func (o Operator) tryConvert(ctx context.Context, c Conversion) (Converted, error) {
	history, err := o.readToConvert(ctx, c.Config)
	if err != nil {
		return Converted{}, err
	}
	now := history.Config
	p, err := o.planConversion(c, history)
	if err != nil {
		return Converted{}, errs.New(rollcall.ErrInvalid, "config %q: %w", c.Config, err)
	}
	current, _ := now.Lookup(reserved.Recipients)
	if !now.HasRecipientsKey() {
		current = encryption.Recipients{}.String()
	}
	if current == p.to.String() && len(p.Keys)+len(p.history) == 0 {
		return p.Converted, nil
	}
	if !c.Force {
		if p.Verdicts, err = o.ask(ctx, c.Config, rollcall.Change(p.change)); err != nil {
			return p.Converted, err
		}
	}
	if c.DryRun {
		return p.Converted, nil
	}
	p.Revision, err = inside.Of(o.Client).Store.Convert(ctx, c.Config, now.Version, p.change, p.history)
	p.Written = err == nil
	return p.Converted, err
}

// readToConvert returns a config's history, with a config that knows every secret.
func (o Operator) readToConvert(ctx context.Context, name string) (model.History, error) {
	st := inside.Of(o.Client).Store
	history, err := st.ReadHistory(ctx, name)
	if err != nil {
		return history, err
	}
	// A canary that starts after that read changes the version, so the conversion fails.
	if k, err := o.Client.Config(name).Canary(ctx); err != nil {
		return history, err
	} else if k != nil {
		return history, fmt.Errorf("config %q: %w", name, store.ErrCanaryRunning)
	}
	overview, err := st.ReadOverview(ctx, name, false)
	history.Config = history.Config.WithSchemas(overview.Schemas)
	return history, err
}

// A conversionPlan is the write that a Conversion comes to.
type conversionPlan struct {
	Converted
	to      encryption.Recipients
	change  model.Change      // sets the recipients, and the values that change
	history map[string]string // by field, the entries that change
}

func (o Operator) planConversion(c Conversion, history model.History) (p conversionPlan, err error) {
	now := history.Config
	if c.To != "" {
		p.to, err = encryption.ParseRecipients(c.To)
	} else if p.to, err = encryption.RecipientsOf(now); len(p.to) == 0 {
		err = errors.New("it has no recipients; name them with --to")
	}
	if err != nil {
		return p, err
	}
	exposed := map[string]bool{}
	convert := func(key, text string) (_ string, err error) {
		switch encrypted := encryption.IsEncrypted(text); {
		case key == reserved.Recipients, !encrypted && !now.IsSecret(key), encrypted && p.to.Check(text) == nil:
			return text, nil
		case encrypted:
			text, err = o.Keys.Decrypt(c.Config, key, text)
		case len(p.to) > 0:
			exposed[key] = true
		}
		if err != nil || len(p.to) == 0 {
			return text, err
		}
		return p.to.Encrypt(c.Config, key, text)
	}

	// It is forced, since the secrets stay the same, and may be of keys that are no longer declared.
	p.change = model.Change{Set: map[string]string{reserved.Recipients: p.to.String()}, Author: c.Author, Comment: c.Comment, Force: true}
	p.Converted = Converted{Revision: now.Revision, Recipients: append([]string{}, p.to.Fingerprints()...), Keys: []string{}}
	texts := now.Texts()
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		text, err := convert(key, texts[key])
		if err != nil {
			return p, fmt.Errorf("key %q: cannot decrypt it: %w", key, err)
		}
		if text != texts[key] {
			p.change.Set[key], p.Keys = text, append(p.Keys, key)
		}
	}
	p.change.Secrets = p.change.SetKeys()
	p.history, err = history.Converted(func(key, old string) (string, error) {
		text, err := convert(key, old)
		if err != nil && encryption.IsEncrypted(old) {
			p.Unreadable++
			return old, nil
		}
		return text, err
	})
	p.Revisions, p.Exposed = len(p.history), append([]string{}, slices.Sorted(maps.Keys(exposed))...)
	return p, cmp.Or(err, p.change.Validate())
}
