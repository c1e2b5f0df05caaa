package store

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/wire"
)

const kindCanary Kind = "canary"

var (
	startCanaryScript = script("_changes", "_config", "_apply", "_canary", "canary_start")
	promoteScript     = script("_changes", "_config", "_apply", "_canary", "canary_promote")
	readCanaryScript  = script("_config", "_canary", "canary_read")
	retargetScript    = script("_changes", "_config", "_canary", "canary_retarget")
	endCanaryScript   = script("_changes", "_config", "_canary", "canary_end")
)

// Why a canary was not started or changed.
var (
	ErrCanaryRunning = errs.New(errs.ErrConflict, "a canary is running already; promote or abort it first")
	ErrCanaryEnded   = errs.New(errs.ErrConflict, "the canary has ended: it was promoted or aborted, one of its keys was written, or Redis lost it")
)

// A Target says which processes a canary is meant for.
type Target struct {
	Labels  map[string]string `json:"labels,omitempty"`
	Percent int               `json:"percent,omitempty"`
}

// A Canary is a change that is in effect on some processes only.
type Canary struct {
	ID      string
	Started time.Time
	Target  Target
	Chosen  map[string]bool // the processes that a percentage has picked

	// Over says that the config still refers to it, but that a write has superseded
	// it or Redis has lost its change. Only ID is set then; EndCanary clears it away.
	Over bool

	ref    string // as Config.Canary
	chunks int
}

// A CanaryChange is what a canary lays over the stable values.
type CanaryChange struct {
	*model.Change
	ID string // the canary's

	base map[string]model.Write // of each key, when the canary started
}

// SupersededIn reports whether a write has changed one of the keys since the canary
// started. That ends the canary. Readers must find that out for themselves, since the
// first release's scripts know of no canary, and leave the config's reference to it.
func (k *CanaryChange) SupersededIn(config *model.Config) bool {
	for key, write := range k.base {
		if config.WriteInRedis(key).ID() != write.ID() {
			return true
		}
	}
	return false
}

// changeCanary runs a script that changes a running canary and makes no revision.
func (s *Store) changeCanary(ctx context.Context, script *redis.Script, action Action, name string, args ...any) (Receipt, error) {
	return receiptOf(s.runRecorded(ctx, script, Description{Action: action, Name: name}, NewToken(), []string{s.key(kindCanary, name)}, args...))
}

func (k *Canary) packChosen() string { return wire.Pack(slices.Collect(maps.Keys(k.Chosen))...) }

// StartCanary starts change as a canary, and gives k its ID and its time. It fails
// where Apply would, and marks the change's secrets at once.
func (s *Store) StartCanary(ctx context.Context, name string, change model.Change, basis Basis, k *Canary) (Receipt, error) {
	w := newWrite(ActionStart, change, basis)
	own := append([]string{wire.JSON(k.Target), k.packChosen()}, chunksOf(change)...)
	started, receipt, err := s.applyWith(ctx, startCanaryScript, name, w, []string{s.key(kindCanary, name)}, own...)
	k.ID, k.Started = w.token, time.UnixMilli(started)
	return receipt, err
}

// ReadCanary returns nil if the config has none. Unless process is empty, Chosen
// tells of that one only.
func (s *Store) ReadCanary(ctx context.Context, name, process string) (*Canary, error) {
	r, err := s.runConfig(ctx, readCanaryScript, name, NewToken(), []string{s.key(kindCanary, name)}, process)
	if err != nil || r.text(0) == "" {
		return nil, err
	}
	k := &Canary{
		ID: model.CanaryID(r.text(0)), ref: r.text(0), Chosen: map[string]bool{},
		Started: time.UnixMilli(wire.Integer(r.text(1))), chunks: int(wire.Integer(r.text(3))),
	}
	k.Over = json.Unmarshal([]byte(r.text(2)), &k.Target) != nil
	for i := range r.list(4) {
		k.Chosen[r.list(4).text(i)] = true
	}
	return k, nil
}

// ReadCanaryChange gives ErrCanaryEnded if k has ended since it was read.
func (s *Store) ReadCanaryChange(ctx context.Context, name string, k *Canary) (*CanaryChange, error) {
	key := s.key(kindCanary, name)
	base, err := s.readFields(ctx, key, "base")
	if err != nil {
		return nil, err
	}
	stored, err := s.readChange(ctx, key, k.ID, k.chunks) // it fails unless the ID is still k's, so base is k's too
	if errors.Is(err, ErrMissing) {
		return nil, ErrCanaryEnded
	} else if err != nil {
		return nil, err
	}
	items, ok := wire.Unpack(base.text(0))
	if !ok || len(items)%2 != 0 {
		return nil, model.ErrCorruptChange
	}
	change := &CanaryChange{Change: stored, ID: k.ID, base: map[string]model.Write{}}
	for pair := range slices.Chunk(items, 2) {
		change.base[pair[0]] = model.Write(pair[1])
	}
	return change, nil
}

// Retarget stores k's Target and Chosen. It gives ErrConflict if someone else has
// retargeted k since it was read.
func (s *Store) Retarget(ctx context.Context, name string, k *Canary) (Receipt, error) {
	return s.changeCanary(ctx, retargetScript, ActionRetarget, name, k.ID, k.ref, wire.JSON(k.Target), k.packChosen())
}

// Promote applies change, which must be k's, and ends k in the same script. It
// gives ErrConflict if k has been retargeted since it was read.
func (s *Store) Promote(ctx context.Context, name string, change model.Change, basis Basis, k *Canary) (int64, Receipt, error) {
	return s.makeRevision(ctx, promoteScript, name, newWrite(ActionPromote, change, basis), []string{s.key(kindCanary, name)}, k.ID, k.ref)
}

// EndCanary clears away the canary of that ID. It gives ErrCanaryEnded unless that was still running.
func (s *Store) EndCanary(ctx context.Context, name, id string) (Receipt, error) {
	return s.changeCanary(ctx, endCanaryScript, ActionAbort, name, id)
}
