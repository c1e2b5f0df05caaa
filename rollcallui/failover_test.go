package rollcallui_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
	"github.com/rollcall/rollcall/rollcallui"
)

// A commandHook stands between a go-redis client and each of its single commands.
type commandHook func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error

func (commandHook) DialHook(next redis.DialHook) redis.DialHook { return next }
func (commandHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
func (h commandHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return h(ctx, cmd, next) }
}

func TestAWriteDuringASentinelFailoverIsReportedTrulyAndMadeOnce(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	for name, arrives := range map[string]bool{"the master dies before the write": false, "it dies before its answer": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sentinel := redistest.StartSentinel(t)
			var version atomic.Pointer[string] // of the write to interrupt
			reached, killed := make(chan struct{}), make(chan struct{})
			rdb := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: redistest.MasterName, SentinelAddrs: []string{sentinel.Addr}})
			rdb.AddHook(commandHook(func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
				args, v := fmt.Sprint(cmd.Args()), version.Load()
				isWrite := v != nil && strings.Contains(args, *v) && strings.Contains(args, "after") && !strings.Contains(args, dryRun)
				if !isWrite || !version.CompareAndSwap(v, nil) {
					return send(ctx, cmd)
				}
				if arrives {
					assert.NoError(t, send(ctx, cmd))
				}
				close(reached)
				<-killed
				cmd.SetErr(io.EOF)
				return io.EOF
			}))
			s := &site{t: t, console: testbed.On(t, rdb, testbed.Steady)}
			s = s.serving(rollcallui.New(s.console.Client, rollcallui.Options{
				Authorize: func(*http.Request) (string, bool, error) { return "ada", true, nil },
			}))
			s.change("write", s.reviewed(editing("note", "before"))) // so that Redis knows the script
			form := s.reviewed([]string{"config", "shop", "key", "note", "value:note", "after"})
			version.Store(new(s.read("shop").Version))

			answered := make(chan answer, 1)
			go func() { answered <- s.change("write", form) }()
			testbed.Receive(t, reached)
			sentinel.Master.Replicated(sentinel.Replica)
			sentinel.Master.Kill()
			close(killed)
			first := testbed.Receive(t, answered)
			if first.status == http.StatusOK {
				assert.True(t, arrives, first.body)
				assert.Contains(t, first.field("toast"), "this is written")
			} else {
				assert.Contains(t, first.field("error"), "unknown whether this took effect")
			}

			var again answer
			redistest.Until(t, "the same form reaches the new master", func() bool {
				again = s.change("write", form)
				return again.status != http.StatusServiceUnavailable
			})
			if arrives {
				assert.Contains(t, again.field("review"), "This changes nothing")
			} else {
				assert.Equal(t, "Wrote revision 2.", again.field("toast"))
			}
			state := s.read("shop")
			require.Equal(t, "after", state.Entries["note"].Value)
			assert.EqualValues(t, 2, state.Revision)
		})
	}
}
