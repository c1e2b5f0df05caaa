package rollcallui_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestADrainThatLeavesNothingHealthyIsAskedAbout(t *testing.T) {
	s := newSite(t)
	s.process("sick-host").Add("pay", "sick")
	s.process("well-host").Add("pay", "well")
	s.avoid(s.process("caller"), "pay", "sick")
	s.shows("/service?name=pay", "set aside by 1")

	for _, form := range [][]string{{"service", "pay", "id", "well"}, {"process", s.processID("well-host")}} {
		asked := s.press("/drain", form...)
		assert.Equal(t, http.StatusConflict, asked.status)
		assert.Equal(t, "Without well, every instance of pay that serves is one that callers have set aside.", asked.field("question"))
	}
	assert.False(t, s.console.List("pay")[1].Draining)

	agreed := []string{"service", "pay", "id", "well", "confirmed", s.press("/drain", "service", "pay", "id", "well").field("question")}
	assert.Contains(t, s.press("/drain", "service", "pay", "id", "sick").field("toast"), "Drained sick of pay")
	graver := s.press("/drain", agreed...).field("question")
	assert.Contains(t, graver, "no instance of pay serves", "an answer holds only for its own question")
	assert.Contains(t, s.press("/drain", "service", "pay", "id", "well", "confirmed", graver).field("toast"), "Drained well of pay")
}

func TestADrainThatSendsAllCallsToAWithdrawnBuildIsAskedAbout(t *testing.T) {
	s := newSite(t)
	p := s.process("pay-host")
	for _, version := range []string{"v1", "v2"} {
		p.Must(rollcall.Instance{Service: "pay", ID: version, Addr: "127.0.0.1:1", Metadata: map[string]string{"version": version}})
	}
	p.Set(rollcall.RoutesConfig, "pay.split", "version=v2 0%")

	asked := s.press("/drain", "service", "pay", "id", "v1")
	assert.Equal(t, "Without v1, the calls to pay go to instances that its split has at 0%.", asked.field("question"))
	assert.Contains(t, s.press("/drain", "service", "pay", "id", "v2").field("toast"), "Drained v2 of pay")
}

func TestOfTwoDrainsAtOnceTheLastIsAskedAbout(t *testing.T) {
	s := newSite(t)
	p := s.process("a")
	p.Add("pay", "one")
	p.Add("pay", "two")
	s.console.Sees("pay", "one", "two")
	var both sync.WaitGroup
	statuses := make([]int, 2)
	for i, id := range []string{"one", "two"} {
		both.Go(func() { statuses[i] = s.press("/drain", "service", "pay", "id", id).status })
	}
	both.Wait()
	assert.ElementsMatch(t, []int{http.StatusOK, http.StatusConflict}, statuses)
}

// dryRun is an argument of the script by which a check tries a change, and writes nothing.
const dryRun = "3:try"

// before runs another's action just before the console's first write with text reaches Redis.
// The console loses every event that holds lost.
func (s *site) before(text, lost string, action func()) {
	var once sync.Once
	s.console.Link.Intercept(func(f redistest.Frame) {
		if f.IsScript(text) && !f.IsScript(dryRun) {
			once.Do(action)
		}
		if !f.IsMessage() || !strings.Contains(f.Text, lost) {
			f.Forward()
		}
	})
}

func TestOfTwoDrainsOnTwoConsolesTheLastIsAskedAbout(t *testing.T) {
	for _, by := range []string{"instance", "process"} {
		t.Run(by, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, server *redistest.Server) {
				s, other := siteOn(t, server), siteOn(t, server)
				s.process("a").Add("pay", "one")
				s.process("b").Add("pay", "two")
				s.console.Sees("pay", "one", "two")
				form := []string{"service", "pay", "id", "one"}
				if by == "process" {
					form = []string{"process", s.processID("a")}
				}
				s.before(`"drain"`, "service:pay", func() {
					assert.Contains(t, other.press("/drain", "service", "pay", "id", "two").field("toast"), "Drained two")
				})

				question := s.press("/drain", form...).field("question")
				assert.Equal(t, "Without one, no instance of pay serves, and every call to it fails.", question)
				assert.False(t, s.process("c").List("pay")[0].Draining)
				assert.Contains(t, s.press("/drain", append(form, "confirmed", question)...).field("toast"), "Drained one")
			})
		})
	}
}

func TestACanaryThatStartsJustBeforeTheWriteIsNotEnded(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		s := siteOn(t, server)
		s.bind("host-a")
		s.console.Set("shop", "limit", "6")
		form := s.reviewed(editing("limit", "5"))
		theirs := s.process("other").Config("shop")
		s.before(`"write"`, "config:shop", func() {
			_, err := theirs.StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"limit": "7"}}, rollcall.Target{Percent: 100})
			assert.NoError(t, err)
		})

		again := s.change("write", form)
		assert.Contains(t, again.field("error"), "a canary has started since the review")
		assert.Contains(t, again.field("review"), "ends the canary")
		assert.Equal(t, "6", s.read("shop").Entries["limit"].Value)
	})
}

func TestAnOperatorsDrainIsToldFromAnInstancesOwn(t *testing.T) {
	s := newSite(t)
	s.process("a").Must(rollcall.Instance{Service: "pay", ID: "own", Addr: "127.0.0.1:1", Draining: true})
	page := s.shows("/service?name=pay", "draining itself")
	assert.NotContains(t, page.text(), "by an operator")
	assert.Contains(t, page.body, `value="drain" aria-disabled="false"`)

	require.Equal(t, http.StatusOK, s.press("/drain", "service", "pay", "id", "own").status)
	assert.Contains(t, s.shows("/service?name=pay", "drained by an operator draining itself").body, `value="undrain" aria-disabled="false"`)
}

func TestAnInstanceThatWasJustDrainedIsNotAlsoShownAsServing(t *testing.T) {
	s := newSite(t)
	s.process("a").Add("pay", "only")
	const serving = `<span class="tag good">serving</span>`
	require.Contains(t, s.shows("/service?name=pay", "only").body, serving)

	require.Equal(t, http.StatusOK, s.post("/drain", "service", "pay", "id", "only").status)
	assert.NotContains(t, s.open("/service?name=pay")("drained by an operator"), serving) // the stream may share the list that was read above
}

func TestAPromotionAsksFirstIfATargetHasStoppedReportingAndNamesBothPeople(t *testing.T) {
	testbed.Slow(t)
	s := newSite(t)
	victim := testbed.Join(t, s.redis, rollcall.Options{TTL: 3 * time.Second, Labels: map[string]string{"host": "victim"}})
	s.bind("alive")
	testbed.Bind[settings](victim, "shop")
	k, err := s.console.Config("shop").StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"limit": "5"}, Author: "bob"}, rollcall.Target{Percent: 100})
	require.NoError(t, err)
	require.NoError(t, k.Wait(t.Context()))
	victim.Crash()
	s.shows("/config?name=shop", "victim stopped reporting on this canary")

	form := []string{"config", "shop", "canary", k.ID, "do", "promote"}
	question := s.press("/canary", form...).field("question")
	assert.Contains(t, question, "victim stopped reporting")
	assert.Zero(t, s.read("shop").Revision)
	assert.Contains(t, s.press("/canary", append(form, "confirmed", question)...).field("toast"), "1 of its targets had stopped reporting")
	assert.Contains(t, s.get("/history?name=shop").text(), "by bob, promoted by ada")
}

func TestANarrowerTargetIsAskedAbout(t *testing.T) {
	s := newSite(t)
	s.bind("host-a")
	k, err := s.console.Config("shop").StartCanary(t.Context(), rollcall.Change{Set: map[string]string{"limit": "5"}}, rollcall.Target{Percent: 50})
	require.NoError(t, err)
	form := []string{"config", "shop", "canary", k.ID, "do", "retarget", "target"}
	assert.Contains(t, s.press("/canary", append(form, "10%")...).field("question"), "10% is not wider than 50%")
	assert.Equal(t, "The canary now goes to 60%.", s.press("/canary", append(form, "60%")...).field("toast"))
}

func TestAnInvalidationThatFailsIsNotMadeUpFor(t *testing.T) {
	s := newSite(t)
	got := make(chan rollcall.Invalidation, 10)
	_, err := s.process("a").OnInvalidate(t.Context(), "users", func(i rollcall.Invalidation) { got <- i })
	require.NoError(t, err)
	s.shows("/processes", "Processes")

	s.console.Link.Cut()
	assert.Equal(t, "Redis cannot be reached, so nothing was changed", s.press("/invalidate", "cache", "users", "keys", "1").field("error"))
	s.console.Link.Restore()
	s.console.Link.Intercept(func(f redistest.Frame) {
		if f.Request && strings.Contains(f.Text, "lost-key") {
			f.HangUp()
		} else {
			f.Forward()
		}
	})
	redistest.Until(t, "it fails on its way", func() bool {
		return strings.Contains(s.press("/invalidate", "cache", "users", "keys", "lost-key").field("error"), "unknown whether")
	})
	s.console.Exchanges(5)
	assert.Contains(t, s.press("/invalidate", "cache", "users", "keys", "2").field("toast"), "Sent")
	assert.Equal(t, rollcall.Invalidation{Keys: []string{"2"}}, testbed.Receive(t, got))
}

func TestAWriteWhoseAnswerIsLostSaysWhatIsKnown(t *testing.T) {
	s := newSite(t)
	s.change("write", s.reviewed(editing("note", "before"))) // so that Redis knows the script
	form := s.reviewed([]string{"config", "shop", "key", "note", "value:note", "after"})
	version := s.read("shop").Version
	var arrives atomic.Bool
	s.console.Link.Intercept(func(f redistest.Frame) {
		if isWrite := f.IsScript(version) && f.IsScript("after") && !f.IsScript(dryRun); !isWrite {
			f.Forward()
			return
		}
		if arrives.Load() {
			f.Replay(t, s.redis)
		}
		f.HangUp()
	})
	assert.Contains(t, s.change("write", form).field("error"), "unknown whether this took effect")
	arrives.Store(true)
	assert.Equal(t, "Redis's answer was lost, but this is written: revision 2 has it.", s.change("write", form).field("toast"))
}
