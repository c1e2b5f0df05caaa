package rollcallui

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/tool/ops"
)

// A revision is one entry of a history. A memo keeps it, so long values are abridged to what a page shows.
type revision struct {
	Number          int64
	Time            time.Time
	Author, Comment string

	changes []difference
}

func (s *source) readHistory(ctx context.Context, name string) ([]revision, error) {
	history, err := s.op.History(ctx, name)
	var revisions []revision
	for _, r := range history {
		revisions = append(revisions, revision{r.Number, r.Time, r.Author, r.Comment, differences(changesOf(r), nil, abridged)})
	}
	return revisions, err
}

func changesOf(r ops.Revision) []ops.Difference {
	keys := slices.AppendSeq(slices.Clone(r.Deleted), maps.Keys(r.Set))
	slices.Sort(keys)
	changes := make([]ops.Difference, len(keys))
	for i, key := range keys {
		changes[i] = ops.Difference{Key: key, Old: valueIn(r.Old, key), New: valueIn(r.Set, key)}
	}
	return changes
}

// Changes returns the first few changed keys. Those that match the search come first, so that none of them is hidden.
func (r revision) Changes(search string) excerpt[difference] {
	words := wordsOf(search)
	rank := func(d difference) int {
		return -len(where(words, func(word string) bool { return strings.Contains(strings.ToLower(d.Key), word) }))
	}
	return first(keysShown, slices.SortedStableFunc(slices.Values(r.changes), func(a, b difference) int { return rank(a) - rank(b) }))
}

func (r revision) searchText() string {
	words := []string{r.Author, r.Comment}
	for _, d := range r.changes {
		words = append(words, d.Key)
	}
	return strings.Join(words, " ")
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
	view.List = paginate(search(revisions, v.query, revision.searchText), v.query, revisionsPerPage)
	return view, err
}
