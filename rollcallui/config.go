package rollcallui

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/config/encryption"
	"github.com/rollcall/rollcall/internal/reserved"
	"github.com/rollcall/rollcall/internal/tool/ops"
)

// A configRow sums up what a config's running bindings report.
type configRow struct {
	ops.ConfigRollout
	Revision, Refused int64  // the newest revision that some process has, and the newest that some process refuses
	Refusing          int    // processes
	Reason            string // of the first that refuses

	OnCanary, RefusingCanary int
}

func summary(r ops.ConfigRollout) configRow {
	row := configRow{ConfigRollout: r}
	for _, s := range r.Statuses {
		row.Revision = max(row.Revision, s.Revision)
		if s.Error != "" {
			row.Refusing, row.Refused, row.Reason = row.Refusing+1, max(row.Refused, s.Rejected), cmp.Or(row.Reason, s.Error)
		}
		if s.Canary {
			row.OnCanary++
		}
		if s.CanaryError != "" {
			row.RefusingCanary++
		}
	}
	return row
}

func configRows(rollouts []ops.ConfigRollout) (rows []configRow) {
	for _, r := range rollouts {
		rows = append(rows, summary(r))
	}
	return rows
}

const (
	configsPerPage = 100
	keysPerPage    = 100
	statusesShown  = 30
)

func configsPage(v *visit) (any, error) {
	rollouts, err := look(v, &v.allRollouts, "")
	found := search(rollouts, v.query, func(r ops.ConfigRollout) string { return r.Name })
	return paginate(configRows(found), v.query, configsPerPage), err
}

type configView struct {
	Name     string
	Revision int64
	IsNew    bool
	IsRoutes bool
	Encrypts bool // its secrets are to be stored encrypted
	Declared bool // some binding says which keys there are
	Keys     listing[keyRow]

	Rollout  configRow
	Current  int // processes that have Revision
	Statuses excerpt[statusRow]
	Canary   *ops.Canary
	Changes  excerpt[difference] // of Canary

	Draft *draft // nil if none is open, and in a stream
}

// A statusRow has what tells a binding's process from others on the same host.
type statusRow struct {
	rollcall.BindingStatus
	Serves map[string][]string // as in ops.Process
}

func statusRows(statuses []rollcall.BindingStatus, processes []ops.Process) []statusRow {
	serves := servedByProcess(processes)
	rows := make([]statusRow, len(statuses))
	for i, status := range statuses {
		rows[i] = statusRow{status, serves[status.Process]}
	}
	return rows
}

type keyRow struct {
	Key string
	ops.Entry
	OnCanary     bool
	IsRecipients bool // it lists the config's recipients, and only "rollcall config encrypt" changes it
	Overridden   int  // how many processes take it from their environment
}

var errNoName = failure(http.StatusBadRequest, "a config needs a name that is more than spaces")

func configPage(v *visit) (any, error) {
	name := v.query.Get("name")
	if v.query.Has("new") {
		if name = strings.TrimSpace(name); name == "" { // a person typed it, perhaps with spaces around
			return nil, errNoName
		}
	}
	view := configView{Name: name, IsRoutes: name == rollcall.RoutesConfig}
	config, err := lookLarge(v, &v.configs, name)
	if view.IsNew = errors.Is(err, ops.ErrNotFound) && v.query.Has("new"); err != nil && !view.IsNew {
		return nil, err
	}
	r, _ := look(v, &v.rollouts, name) // in an outage, the keys alone are worth showing
	view.Revision, view.Rollout, view.Canary = config.Revision, summary(r), config.Canary

	view.Encrypts = encrypts(config)

	onCanary := map[string]bool{}
	if config.Canary != nil {
		for _, change := range config.Canary.Changes {
			onCanary[change.Key] = true
		}
		shown := first(keysShown, config.Canary.Changes)
		view.Changes = excerpt[difference]{differences(shown.Shown, config.Entries, abridged), shown.More}
	}
	var rows []keyRow
	for _, key := range slices.Sorted(maps.Keys(config.Entries)) {
		rows = append(rows, keyRow{key, config.Entries[key].InEffect(), onCanary[key], key == reserved.Recipients, len(config.Overrides[key])})
		view.Declared = view.Declared || config.Entries[key].Type != ""
	}
	view.Keys = paginate(search(rows, v.query, func(k keyRow) string { return k.Key }), v.query, keysPerPage)

	view.Current = len(where(r.Statuses, func(s rollcall.BindingStatus) bool { return s.Revision >= config.Revision }))
	byConcern := func(a, b rollcall.BindingStatus) int {
		return concern(b, config.Revision) - concern(a, config.Revision)
	}
	processes, _ := look(v, &v.processes, "") // without them, a row still has its host and its ID
	view.Statuses.Shown = statusRows(slices.SortedStableFunc(slices.Values(r.Statuses), byConcern), processes)
	if !v.query.Has("processes") {
		view.Statuses = first(statusesShown, view.Statuses.Shown)
	}
	if !v.streaming {
		back := link("config", "name", name)
		if view.IsNew {
			back = "configs"
		}
		view.Draft = v.draftOf(name, config, back)
	}
	return view, nil
}

func encrypts(config ops.Config) bool {
	recipients, _ := encryption.ParseRecipients(config.Entries[reserved.Recipients].Value) // a bad list gives none
	return len(recipients) > 0
}

// concern is higher for a status that an operator should see sooner.
func concern(s rollcall.BindingStatus, newest int64) int {
	switch {
	case s.Error != "" || s.CanaryError != "":
		return 3
	case s.Revision < newest:
		return 2
	case s.Canary:
		return 1
	}
	return 0
}
