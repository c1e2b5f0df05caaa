package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/audit"
	"github.com/rollcall/rollcall/internal/call/route"
	"github.com/rollcall/rollcall/internal/errs"
	"github.com/rollcall/rollcall/internal/limits"
)

// A Release asks for rising shares of a service's calls to go to a new build.
type Release struct {
	Service         string
	Match           string // the Metadata of the build's instances, such as "version=v2"
	Author, Comment string // for the history of the routes
	Force           bool   // goes ahead though callers ignore routes, or no other build serves
}

// Released is the outcome of a Release that has passed every step.
type Released struct {
	Service string     `json:"service"`
	Match   string     `json:"match"`
	Split   string     `json:"split"` // as it is left; "off" for none
	Steps   []Judgment `json:"steps"`
}

// Release gives the build's instances 0% of the calls, waits for them to be listed, and takes
// them through the steps. On any failure, and when ctx ends, their share is 0% again, and the
// error says whether that worked. It is ErrRejected if the build is to blame, and ErrConflict
// if someone else has written the service's split, which is then left as they wrote it.
func (o Operator) Release(ctx context.Context, req Release, steps Steps) (Released, error) {
	r, err := o.planRelease(ctx, req, steps)
	if err != nil {
		return Released{}, err
	}
	judgments, err := r.climb(ctx)
	if err == nil {
		return Released{Service: req.Service, Match: r.match.String(), Split: cmp.Or(r.stored, route.Off), Steps: judgments}, nil
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	if errors.Is(err, errSplitTaken) {
		return Released{}, err
	}
	failure := r.undo(ctx, func(ctx context.Context) error { return r.write(ctx, r.splitAt(0), "withdrawn") })
	if failure != nil {
		return Released{}, fmt.Errorf("%w\n%s could not be withdrawn, and may still get calls: %v", err, r.match, failure)
	}
	return Released{}, fmt.Errorf("%w\nwithdrew %s: its share is 0%%", err, r.match)
}

var errSplitTaken = errs.New(rollcall.ErrConflict, "someone else has written the split, which ends the release")

// A release is one that is under way.
type release struct {
	baker
	Release
	match route.Selector
	older route.Split // the split as it was found, with an entry for match
	entry int         // the index of that

	routes   *rollcall.Config
	key      string
	stored   string // the split's text as it was found or last written; empty if it is not set
	sent     string // that of the last write, which may have been made though it failed
	revision int64  // of the routes, at which stored was
}

func (o Operator) planRelease(ctx context.Context, req Release, steps Steps) (*release, error) {
	match, err := route.ParseSelector(req.Match)
	if err = cmp.Or(err, limits.CheckName("service", req.Service)); err != nil {
		return nil, errs.Invalid(err)
	}
	r := &release{Release: req, match: match, routes: o.Client.Config(rollcall.RoutesConfig), key: route.Key(req.Service, route.NameSplit)}
	r.baker = baker{operator: o, steps: steps, look: r.lookAtStep}
	state, err := r.routes.Read(ctx)
	if err != nil {
		return nil, err
	}
	r.stored, r.revision = state.Entries[r.key].Value, state.Revision
	r.sent = r.stored
	if usual, _ := route.Canonical(r.key, r.stored); r.stored != "" && usual != route.Off {
		if r.older, err = route.ParseSplit(r.stored); err != nil {
			return nil, errs.New(rollcall.ErrInvalid, "the stored split of %q must be mended first: %w", req.Service, err)
		}
	}
	// A new entry comes last, since hash keys keep their side by its position.
	if r.entry = slices.IndexFunc(r.older, func(e route.Entry) bool { return maps.Equal(e.Match, match) }); r.entry < 0 {
		r.entry, r.older = len(r.older), append(r.older, route.Entry{Match: match})
	}
	if _, err := route.Canonical(r.key, r.splitAt(0).String()); err != nil {
		return nil, errs.New(rollcall.ErrInvalid, "%s does not fit into the split: %w", match, err)
	}
	return r, r.checkSafe(ctx)
}

// checkSafe refuses a release whose withdrawal would not take the calls off the build.
func (r *release) checkSafe(ctx context.Context) error {
	if r.Force {
		return nil
	}
	list, err := r.operator.Client.Instances(ctx, r.Service)
	if err != nil {
		return err
	}
	if len(list) == 0 {
		return fmt.Errorf("service %q has no instance; check its name and the namespace", r.Service)
	}
	if !slices.ContainsFunc(list, func(i rollcall.Instance) bool { return !i.Draining && !r.isNew(i) }) {
		return fmt.Errorf("service %q has no serving instance without %s, so calls have nowhere else to go; --force releases it anyway", r.Service, r.match)
	}
	now, err := r.operator.Route(ctx, r.Service)
	if err == nil && len(now.Ignoring) > 0 {
		err = fmt.Errorf("these callers ignore routes, and would call the build at any share:%s\n--force releases it anyway", listed(now.Ignoring))
	}
	return err
}

func (r *release) isNew(i rollcall.Instance) bool { return r.older.Side(i.Metadata) == r.entry }

// splitAt gives the build a share, and scales the older entries down as far as that needs.
func (r *release) splitAt(share route.Share) route.Split {
	split := slices.Clone(r.older)
	split[r.entry].Share = 0
	if room, taken := route.All-share, route.All-split.Rest(); taken > room {
		for i := range split {
			split[i].Share = split[i].Share * room / taken
		}
	}
	split[r.entry].Share = share
	return split
}

// finalSplit is what is left after a last step of that share. Without the build's entry,
// its instances are among the others, and a rolling deploy can finish.
func (r *release) finalSplit(share route.Share) route.Split {
	split := r.splitAt(share)
	if share == route.All {
		return split[r.entry : r.entry+1]
	}
	return slices.Delete(split, r.entry, r.entry+1)
}

func (r *release) climb(ctx context.Context) (judgments []Judgment, err error) {
	set := func(split route.Split, stage string) error {
		return r.patiently(ctx, func() error { return r.write(ctx, split, stage) })
	}
	if err := set(r.splitAt(0), "waiting at 0%"); err != nil {
		return nil, err
	}
	var progress Progress
	count := func() (err error) { _, progress, err = r.observe(ctx, true); return err }
	if err := r.patiently(ctx, count); err != nil {
		return nil, err
	}
	err = r.patiently(ctx, func() (err error) {
		r.judges, err = r.operator.baseline(ctx, r.steps.Bake, func(ctx context.Context) (scene, error) {
			s, _, err := r.observe(ctx, false)
			return s, err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	var share route.Share
	for i, percent := range r.steps.Shares {
		share = route.Share(percent) * route.Percent
		if err := set(r.splitAt(share), fmt.Sprintf("step %d of %d", i+1, len(r.steps.Shares))); err != nil {
			return nil, err
		}
		if err := r.patiently(ctx, count); err != nil {
			return nil, err
		}
		r.steps.Taken(Step{i + 1, Target{Labels: r.match, Percent: percent}, progress})
		judgment, err := r.bake(ctx)
		if err != nil {
			return nil, err
		}
		r.steps.Passed(judgment)
		judgments = append(judgments, judgment)
	}
	return judgments, set(r.finalSplit(share), "done")
}

func (r *release) lookAtStep(ctx context.Context) (scene, error) {
	s, _, err := r.observe(ctx, true)
	return s, err
}

// observe returns the scene, in which the build's instances count as tried if trying, and how
// many of the serving instances are the build's. It fails while none is.
func (r *release) observe(ctx context.Context, trying bool) (s scene, p Progress, err error) {
	if _, err := r.read(ctx); err != nil {
		return s, p, err
	}
	list, err := r.operator.Client.Instances(ctx, r.Service)
	if err != nil {
		return s, p, err
	}
	tried := map[string]bool{}
	for _, i := range list {
		if tried[i.ID] = trying && r.isNew(i); i.Draining {
			continue
		}
		if p.Total++; r.isNew(i) {
			p.Have++
		}
	}
	if p.Have == 0 {
		return s, p, fmt.Errorf("no instance of %q with %s is listed", r.Service, r.match)
	}
	s.processes, err = r.operator.Processes(ctx)
	if len(Callers(s.processes, r.Service)) > 0 {
		s.tried = map[string]map[string]bool{r.Service: tried}
	}
	return s, p, err
}

// read returns the routes, unless the split is no longer the release's own.
func (r *release) read(ctx context.Context) (rollcall.ConfigState, error) {
	state, err := r.routes.Read(ctx)
	switch now := state.Entries[r.key].Value; {
	case err != nil, now == r.stored, now == r.sent:
	case state.Revision < r.revision:
		err = errors.New("the last write to the routes is lost, until a caller writes it back")
	default:
		err = fmt.Errorf("%w; it is now %s", errSplitTaken, limits.Quote(cmp.Or(now, route.Off)))
	}
	return state, err
}

// callersTimeout is how long a write waits for the callers to have it. A dead one must not hold up a release.
const callersTimeout = 2 * time.Second

// write stores the split. It leaves the routes of other services, which may be written meanwhile, as they are.
func (r *release) write(ctx context.Context, split route.Split, stage string) error {
	change := rollcall.Change{Author: r.Author, Comment: fmt.Sprintf("release of %s: %s", r.match, stage), Delete: []string{r.key}}
	if r.Comment != "" {
		change.Comment += "; " + r.Comment
	}
	text := ""
	if len(split) > 0 {
		text = split.String()
		change.Set, change.Delete = map[string]string{r.key: text}, nil
	}
	for {
		state, err := r.read(ctx)
		if err != nil {
			return err
		}
		r.stored, r.sent, change.IfVersion = state.Entries[r.key].Value, text, state.Version
		revision, err := r.routes.Apply(audit.WithRelease(ctx), change)
		if errors.Is(err, rollcall.ErrConflict) {
			continue
		}
		if err != nil {
			return err
		}
		r.stored, r.revision = text, revision
		waiting, cancel := context.WithTimeout(ctx, callersTimeout)
		defer cancel()
		_ = r.routes.Wait(waiting, revision)
		return nil
	}
}
