package rollcall_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/feed"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// garble drops, repeats and delays a node's messages.
func garble(n *testbed.Node, seed uint64) {
	var mu sync.Mutex
	var held []redistest.Frame
	random := rand.New(rand.NewPCG(seed, 1))
	n.Link.Intercept(func(f redistest.Frame) {
		if !f.IsMessage() {
			f.Forward()
			return
		}
		mu.Lock()
		defer mu.Unlock()
		held = append(held, f)
		if random.IntN(4) > 0 {
			f.Forward()
		}
		if random.IntN(3) == 0 {
			held[len(held)-1-random.IntN(min(len(held), 8))].Forward()
		}
	})
}

func TestFollowersEndEqualToRedisWhateverPubSubDoes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			each(t, func(t *testing.T, s *server) {
				writer, follower := join(t, s, steady), join(t, s, steady)
				b := testbed.Bind[settings](follower, "app")
				follower.Sees("pay")
				garble(follower, seed)

				random, regs := rand.New(rand.NewPCG(seed, 0)), map[string]*rollcall.Registration{}
				for i := range 150 {
					switch id, op := fmt.Sprint(random.IntN(8)), random.IntN(6); {
					case op == 0:
						writer.Set("app", []string{"limit", "greeting"}[random.IntN(2)], fmt.Sprint(i))
					case op == 1:
						require.NoError(t, errOf(writer.Config("app").Apply(t.Context(), rollcall.Change{Delete: []string{"limit"}})))
					case regs[id] == nil:
						regs[id] = writer.Add("pay", id)
					case op == 2:
						require.NoError(t, regs[id].Unregister())
						delete(regs, id)
					case op == 3:
						require.NoError(t, writer.SetDraining(t.Context(), "pay", id, random.IntN(2) == 0))
					default:
						require.NoError(t, regs[id].Update(t.Context(), setLoad(i)))
					}
				}

				instances, fresh := stored(t, s, "pay"), testbed.Bind[settings](writer, "app")
				assert.Len(t, instances, len(regs))
				until(t, "the follower equals Redis", func() bool {
					return assert.ObjectsAreEqual(instances, follower.List("pay")) && *b.Get() == *fresh.Get() && b.Revision() == fresh.Revision()
				})
				assert.Greater(t, follower.Stats().Snapshots, uint64(2), "it had gaps to catch up on")
			})
		})
	}
}

func TestAFeedThatLagsHoldsUpNoOtherAndCatchesUp(t *testing.T) {
	each(t, func(t *testing.T, s *server) {
		stuck, gate := make(chan struct{}), make(chan struct{})
		release := sync.OnceFunc(func() { close(gate) })
		defer release()
		stall := sync.OnceFunc(func() {
			close(stuck)
			<-gate
		})
		slow := rollcall.BalancerFunc(func([]*rollcall.Endpoint) rollcall.Picker {
			stall()
			return nil
		})
		writer := join(t, s, eventsOnly)
		follower := join(t, s, rollcall.Options{
			TTL: steady.TTL, RefreshInterval: steady.RefreshInterval, Balancers: map[string]rollcall.Balancer{"pay": slow},
		})
		follower.Sees("pay")
		follower.Sees("mail")
		writer.Add("pay", "a")
		testbed.Receive(t, stuck)

		var flood sync.Once
		follower.Link.Intercept(func(f redistest.Frame) {
			if f.IsMessage() {
				flood.Do(func() {
					for range feed.InboxEvents {
						f.Forward()
					}
				})
			}
			f.Forward()
		})
		writer.Add("pay", "b")
		writer.Add("pay", "c") // its event finds the inbox full
		writer.Add("mail", "a")
		follower.Sees("mail", "a")

		follower.Link.DropMessages()
		writer.Add("mail", "b")
		follower.Sees("mail", "a", "b") // by the periodic resync

		require.Empty(t, follower.IDs("pay"))
		release()
		follower.Sees("pay", "a", "b", "c")
	})
}
