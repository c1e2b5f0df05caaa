package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

const kindStatuses Kind = "statuses"

// Status is what a binding says of itself.
type Status struct {
	ID       string    `json:"-"`
	Expires  time.Time `json:"-"` // on Redis's clock
	Host     string    `json:"host"`
	SchemaID string    `json:"shape"`
	Revision int64     `json:"revision"`
	Rejected int64     `json:"rejected,omitempty"`
	Error    string    `json:"error,omitempty"`
	Closed   bool      `json:"closed,omitempty"`

	// Of the last state that it saw. A loss or a rewind reuses revisions' numbers.
	Epoch string `json:"epoch"`
	Tag   string `json:"tag"`

	// The first release has none of the rest.
	Process     string            `json:"process,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	TTL         int64             `json:"ttl,omitempty"`    // in milliseconds
	Canary      string            `json:"canary,omitempty"` // the ID of the one that it is a target of
	InCanary    bool              `json:"inCanary,omitempty"`
	CanaryError string            `json:"canaryError,omitempty"`
	CanaryOnOld bool              `json:"canaryOnOld,omitempty"` // it lies over an earlier revision, as the newest is rejected

	// LanesOnly says that its process serves only lanes, and so has no say in a change.
	LanesOnly bool `json:"lanesOnly,omitempty"`
}

// Running reports whether the binding is open and has reported in time.
func (s Status) Running(now time.Time) bool { return !s.Closed && s.Expires.After(now) }

// A Fleet is a config's bindings.
type Fleet struct {
	Now      time.Time // on Redis's clock
	Statuses []Status  // sorted by host and ID; lapsed and closed ones too
	Revision int64     // the config's
	Restored int64     // the revision that a write-back made, or 0
	Lost     bool      // Redis has just lost the config, and perhaps statuses with it

	Epoch, Tag string // the config's
}

// Recognizes reports whether the revisions in s are the config's, and not others
// of the same numbers from before a loss or a rewind.
func (f Fleet) Recognizes(s Status) bool {
	seen := max(s.Revision, s.Rejected)
	return s.Epoch == f.Epoch && (seen < f.Revision || seen == f.Revision && s.Tag == f.Tag)
}

// ReadFleet leaves out statuses that are corrupt.
func (s *Store) ReadFleet(ctx context.Context, name string) (Fleet, error) {
	var head *redis.SliceCmd
	var statuses *redis.MapStringStringCmd
	now, err := s.read(ctx, func(p redis.Pipeliner) {
		statuses = p.HGetAll(ctx, s.key(kindStatuses, name)) // first, so that no status names a later revision than the config
		head = p.HMGet(ctx, s.key(KindConfig, name), "v", "revision", "restored", "lost", "tag")
	})
	if err != nil {
		return Fleet{}, err
	}
	h := reply(head.Val())
	version, err := wire.ParseVersion(h.text(0))
	return Fleet{
		Now: now, Statuses: decodeStatuses(statuses.Val()), Epoch: version.Epoch, Tag: cmp.Or(h.text(4), "0"),
		Revision: wire.Integer(h.text(1)), Restored: wire.Integer(h.text(2)), Lost: wire.Integer(h.text(3)) > now.UnixMilli(),
	}, err
}

var forgetScript = script("_config", "_canary", "forget")

// ForgetStatuses removes those of the given statuses that have lapsed. It keeps those
// of the running canary's targets, which show that the canary may have killed them.
func (s *Store) ForgetStatuses(ctx context.Context, name string, ids []string) error {
	keys := []string{s.key(kindCanary, name), s.key(kindStatuses, name)}
	for part := range slices.Chunk(ids, perScript) {
		if _, err := s.runConfig(ctx, forgetScript, name, NewToken(), keys, arguments(part)...); err != nil {
			return err
		}
	}
	return nil
}

func decodeStatuses(hash map[string]string) []Status {
	statuses := make([]Status, 0, len(hash))
	for id, text := range hash {
		parts := strings.SplitN(text, " ", 3)
		status := Status{ID: id, Expires: time.UnixMilli(wire.Integer(parts[0]))}
		if len(parts) == 3 && json.Unmarshal([]byte(parts[2]), &status) == nil {
			statuses = append(statuses, status)
		}
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID)) })
	return statuses
}

// A Report renews a schema's declaration and, if its Status has an ID, that status.
type Report struct {
	Config  string
	Schema  model.Schema
	Declare bool   // send the declaration at once, not only if Redis lacks it
	Seq     uint64 // orders one binding's reports
	Status  Status
}

// MostReports is the most reports that a Batch takes.
const MostReports = perScript / 2

// Report stores reports for ttl. One that fails does not stop the others.
func (s *Store) Report(ctx context.Context, ttl time.Duration, reports []Report) error {
	var failure error
	for reports = slices.Clone(reports); len(reports) > 0; {
		part := reports[:min(len(reports), MostReports)]
		reports = reports[len(part):]
		result, err := s.renew(ctx, Batch{TTL: ttl, Reports: part})
		if err != nil {
			return err
		}
		for i, r := range part {
			if errors.Is(result.Reports[i], ErrUndeclared) {
				r.Declare = true
				reports = append(reports, r)
			} else {
				failure = cmp.Or(failure, result.Reports[i])
			}
		}
	}
	return failure
}
