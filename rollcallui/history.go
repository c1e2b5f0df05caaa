package rollcallui

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

// A revision holds no more of its values than a page shows.
type revision struct {
	Number          int64
	Time            time.Time
	Author, Comment string
	Changes         excerpt[difference]

	keys []string
}

func (s *source) readHistory(ctx context.Context, name string) ([]revision, error) {
	history, err := s.op.History(ctx, name)
	var revisions []revision
	for _, r := range history {
		keys := slices.AppendSeq(slices.Clone(r.Deleted), maps.Keys(r.Set))
		slices.Sort(keys)
		changes := make([]ops.Difference, len(keys))
		for i, key := range keys {
			changes[i] = ops.Difference{Key: key, Old: valueIn(r.Old, key), New: valueIn(r.Set, key)}
		}
		revisions = append(revisions, revision{r.Number, r.Time, r.Author, r.Comment, differences(changes, nil), keys})
	}
	return revisions, err
}

func valueIn(values map[string]string, key string) *string {
	if value, found := values[key]; found {
		return &value
	}
	return nil
}

type historyView struct {
	Name   string
	Newest int64
	List   listing[revision]
}

const revisionsPerPage = 20

func historyPage(v *visit) (any, error) {
	view := historyView{Name: v.query.Get("name")}
	revisions, err := lookLarge(v, &v.histories, view.Name)
	if len(revisions) > 0 {
		view.Newest = revisions[0].Number
	}
	view.List = paginate(search(revisions, v.query, func(r revision) string {
		return r.Author + " " + r.Comment + " " + strings.Join(r.keys, " ")
	}), v.query, revisionsPerPage)
	return view, err
}
