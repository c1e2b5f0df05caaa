package store

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/wire"
)

const (
	kindDeclarations Kind = "declarations"
	declarationKept       = 7 * 24 * time.Hour
	recipientsField       = model.ValuePrefix + reserved.Recipients
)

// An Overview is a config and what is declared for it.
type Overview struct {
	Config  *model.Config
	Schemas []model.Schema // the running first, those of lanes last, and among equals the newest

	Basis Basis // for a write that goes by this overview
}

// ReadOverview leaves out declarations that are corrupt or a week out of use.
// Without withValues, every value but that of the recipients reads as empty, and none has a Write.
func (s *Store) ReadOverview(ctx context.Context, name string, withValues bool) (Overview, error) {
	var config *model.Config
	var err error
	if withValues {
		if config, err = s.NewConfigReader(name).Read(ctx); err != nil {
			return Overview{}, err
		}
	}
	var head *redis.SliceCmd
	var fields *redis.StringSliceCmd
	var declarations, statuses *redis.MapStringStringCmd
	now, err := s.read(ctx, func(p redis.Pipeliner) {
		if !withValues {
			head, fields = p.HMGet(ctx, s.key(KindConfig, name), "v", "revision", "tag", "canary", recipientsField), p.HKeys(ctx, s.key(KindConfig, name))
		}
		declarations, statuses = p.HGetAll(ctx, s.key(kindDeclarations, name)), p.HGetAll(ctx, s.key(kindStatuses, name))
	})
	if err != nil {
		return Overview{}, err
	}
	if !withValues {
		hash, h := map[string]string{}, reply(head.Val())
		for _, field := range fields.Val() {
			hash[field] = ""
		}
		hash["v"], hash["revision"], hash["tag"], hash["canary"] = h.text(0), h.text(1), h.text(2), h.text(3)
		if _, isSet := hash[recipientsField]; isSet {
			hash[recipientsField] = h.text(4)
		}
		if config, err = model.FromHash(hash, now); err != nil {
			return Overview{}, err
		}
	}
	schemas := decodeSchemas(declarations.Val(), decodeStatuses(statuses.Val()), now)
	basis := Basis{schemas: declarations.Val()["stamp"]}
	if config.HasRecipientsKey() {
		basis.config = config.Version.String()
	}
	return Overview{Config: config.WithSchemas(schemas), Schemas: schemas, Basis: basis}, nil
}

// ReadSchemas is ReadOverview for the schemas alone, of which none counts as running.
// It reads none if their version is still the known one.
func (s *Store) ReadSchemas(ctx context.Context, name, known string) (_ []model.Schema, version string, err error) {
	key := s.key(kindDeclarations, name)
	if head, err := s.readFields(ctx, key, "stamp"); err != nil || head.text(0) == known {
		return nil, known, err
	}
	declarations, now, err := s.readHash(ctx, key)
	if err != nil {
		return nil, known, err
	}
	return decodeSchemas(declarations, nil, now), declarations["stamp"], nil
}

func decodeSchemas(hash map[string]string, statuses []Status, now time.Time) []model.Schema {
	var schemas []model.Schema
	for field, text := range hash {
		id, isSchema := strings.CutPrefix(field, "shape:")
		schema := model.Schema{ID: id}
		if !isSchema || now.Sub(time.UnixMilli(wire.Integer(hash["used:"+id]))) > declarationKept ||
			json.Unmarshal([]byte(text), &schema.Keys) != nil {
			continue
		}
		schema.Running = slices.ContainsFunc(statuses, func(s Status) bool { return s.SchemaID == id && s.Running(now) && !s.LanesOnly })
		schemas = append(schemas, schema)
	}
	rank := func(s model.Schema) int {
		switch {
		case s.Running:
			return 0
		case hash["lane:"+s.ID] == hash["used:"+s.ID]: // its last use was by a process that serves only lanes
			return 2
		}
		return 1
	}
	since := func(s model.Schema) int64 { return wire.Integer(hash["since:"+s.ID]) }
	slices.SortFunc(schemas, func(a, b model.Schema) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(since(b), since(a)), cmp.Compare(a.ID, b.ID))
	})
	return schemas
}
