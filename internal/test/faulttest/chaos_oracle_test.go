package faulttest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/release/puppet/remote"
)

// An oracle knows every write to the config, from outside the library. Each sets a key
// to a number of its own, and only if the config is as the writer read it. So a value
// names its write, and the oracle knows which write Redis had when it took that one.
type oracle struct {
	diary *diary

	mu      sync.Mutex // also guards the witnesses and the canaries
	writes  map[string]*write
	masters []*reign
	exposed []*write // by released clients, since the last calm
}

// A write to "round" also sets or deletes "table". That gives a deletion a name.
type write struct {
	value    string
	replaced *write // nil if there was none, or it is not known
	follows  *write // one that it may have replaced, and so must have a later write time than
	table    string

	// If it landed, it did so between these. A call that fails may land later.
	began, ended time.Time
	landed       bool

	// A released client made it, and Redis lost the config before all had agreed. If one of
	// them wrote it back, nothing is left to show what it replaced, and the clocks decide.
	onlyTimed bool
}

// A reign is the time in which a master takes writes. until is zero for the current one.
type reign struct {
	from, until time.Time
	ahead       time.Duration
}

func newOracle(d *diary) *oracle {
	return &oracle{diary: d, writes: map[string]*write{}, masters: []*reign{{}}}
}

func (o *oracle) addMaster(ahead time.Duration) (endTheLast func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	last := o.masters[len(o.masters)-1]
	o.masters = append(o.masters, &reign{from: time.Now(), ahead: ahead})
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		last.until = time.Now()
	}
}

// configLost is called when Redis may have lost the config's whole hash.
func (o *oracle) configLost() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, w := range o.exposed {
		w.onlyTimed = true
	}
}

func (o *oracle) allAgree() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.exposed = nil
}

// mayReturn reports whether now, which seen overwrote, may come back all the same: a
// write between them is known only by its write time, from a clock that may have been behind now's.
func (o *oracle) mayReturn(now, seen *write) bool {
	for w := seen; w != now && w != nil; w = w.replaced {
		if w.onlyTimed && o.mayStandFor(now, w) {
			return true
		}
	}
	return false
}

// instanceID changes with the master. Start times decide which registration owns an ID,
// so one from before a master with a slower clock could come back and displace a later
// process's. While there are two masters, no ID is used twice.
func (o *oracle) instanceID(actor string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	n := len(o.masters)
	if n > 1 && o.masters[n-2].until.IsZero() {
		return fmt.Sprint(actor, "-", time.Now().UnixNano())
	}
	return fmt.Sprint(actor, "-", n)
}

func settingsIn(state rollcall.ConfigState) remote.Settings {
	value := func(key string) string { return state.Entries[key].Value }
	round, _ := strconv.Atoi(value("round"))
	return remote.Settings{Mode: value("mode"), Round: round, Left: value("left"), Right: value("right"), Trial: value("trial"), Table: value("table")}
}

// brief is for comparing and printing.
func brief(s remote.Settings) remote.Settings {
	s.Table = fmt.Sprintf("%.10s, %d bytes", s.Table, len(s.Table))
	return s
}

// written returns the values of the keys that overwrite sets.
func written(s remote.Settings) map[string]string {
	return map[string]string{"left": s.Left, "right": s.Right, "round": strconv.Itoa(s.Round)}
}

// overwrite makes one write on top of state. A released writer leaves no trace when it
// deletes what is not there, so such a deletion could not outrank an earlier write.
func (o *oracle) overwrite(writer string, released bool, state rollcall.ConfigState, random *rand.Rand, apply func(rollcall.Change) error) {
	key := pick(random, []string{"left", "right", "round"})
	o.mu.Lock()
	w := &write{value: strconv.Itoa(len(o.writes) + 1), replaced: o.found(state.Entries[key].Value), began: time.Now()}
	w.follows, o.writes[w.value] = w.replaced, w
	if released {
		o.exposed = append(o.exposed, w)
	}
	change := rollcall.Change{Set: map[string]string{key: w.value}, IfVersion: state.Version}
	if key == "round" {
		tables := []string{w.value, w.value, w.value + strings.Repeat(".", 300_000)}
		if !released || state.Entries["table"].Value != "" {
			tables = append(tables, "", "")
		}
		if w.table = pick(random, tables); w.table == "" {
			change.Delete = []string{"table"}
		} else {
			change.Set["table"] = w.table
		}
	}
	o.mu.Unlock()

	err := apply(change)
	o.returned(w, err)
	if err == nil {
		o.diary.note("written", "%s=%s over %s at revision %d, by %s", key, w.value, w.replaced, state.Revision, writer)
	} else if !strings.Contains(err.Error(), "has changed") {
		o.diary.note("perhaps written", "%s=%s over %s at revision %d, by %s", key, w.value, w.replaced, state.Revision, writer)
	}
}

func (o *oracle) returned(w *write, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	w.ended, w.landed = time.Now(), w.landed || err == nil
}

// found returns the write of a value that has turned up, or nil for a default. The caller holds mu.
func (o *oracle) found(value string) *write {
	w := o.writes[value]
	if w != nil && !w.landed {
		w.ended, w.landed = time.Now(), true
	}
	return w
}

func (w *write) String() string {
	if w == nil {
		return "the default"
	}
	return w.value
}

// overwrote reports whether w replaced earlier, directly or through others. Every write overwrote nil.
func (w *write) overwrote(earlier *write) bool {
	for ; w != nil; w = w.replaced {
		if w.replaced == earlier {
			return true
		}
	}
	return false
}

// clockTimes returns the earliest and the latest time that a master can have shown as w landed.
func (o *oracle) clockTimes(w *write) (earliest, latest time.Time) {
	var aheads []time.Duration
	for _, m := range o.masters {
		if m.from.Before(w.ended) && (m.until.IsZero() || m.until.After(w.began)) {
			aheads = append(aheads, m.ahead)
		}
	}
	return w.began.Add(slices.Min(aheads)), w.ended.Add(slices.Max(aheads))
}

// mayStandFor reports whether now, which seen did not overwrite, may take its place.
// Between writes that never saw each other, the clocks decide.
func (o *oracle) mayStandFor(now, seen *write) bool {
	if seen == nil || now == seen || now.overwrote(seen) {
		return true
	}
	earliest, _ := o.clockTimes(seen)
	for ; now != nil; now = now.follows {
		if !now.landed {
			continue
		}
		if _, latest := o.clockTimes(now); latest.After(earliest) {
			return true
		}
	}
	return false
}

// checkWhole fails for half of a write.
func (o *oracle) checkWhole(s remote.Settings) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if w := o.found(strconv.Itoa(s.Round)); w != nil && w.table != s.Table {
		return fmt.Errorf("the table is not that of the round: %+v", brief(s))
	}
	return nil
}

// A witness is one process of today's version. The guarantees hold for what it has
// seen since its first calm: until then, it may have started on a Redis that had just
// gone back.
type witness struct {
	*oracle
	id      string
	settled bool
	last    remote.Settings
	seen    map[string][]*write // by key, since the last calm
}

func (o *oracle) newWitness(id string) *witness {
	return &witness{oracle: o, id: id, seen: map[string][]*write{}}
}

// settle is called when all agree.
func (w *witness) settle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.settled, w.seen = true, map[string][]*write{}
	w.remember()
}

func (w *witness) remember() {
	for key, value := range written(w.last) {
		w.add(key, value)
	}
}

func (w *witness) add(key, value string) {
	if seen := w.found(value); w.settled && !slices.Contains(w.seen[key], seen) {
		w.seen[key] = append(w.seen[key], seen)
	}
}

// sees fails if the binding has gone back.
func (w *witness) sees(now remote.Settings) error {
	err := errors.Join(w.checkWhole(now), w.checkKeys(now.Mode, written(now)))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = now
	w.remember()
	return err
}

// checkKept fails if stable values lack a write that the witness has seen.
func (w *witness) checkKept(stable remote.Settings) error {
	values := written(stable)
	values["trial"] = stable.Trial
	return w.checkKeys(stable.Mode, values)
}

func (w *witness) checkKeys(mode string, values map[string]string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.settled && mode != "live" {
		return fmt.Errorf("actor %s saw the mode live, and now it is %q", w.id, mode)
	}
	for key, value := range values {
		now := w.found(value)
		for _, seen := range w.seen[key] {
			if seen.overwrote(now) && !w.mayReturn(now, seen) {
				return fmt.Errorf("an overwritten value has returned: actor %s saw %s=%s, and now it is %s", w.id, key, seen, now)
			}
			if !w.mayStandFor(now, seen) {
				return fmt.Errorf("a write is lost: actor %s saw %s=%s, and now it is the earlier %s", w.id, key, seen, now)
			}
		}
	}
	return nil
}
