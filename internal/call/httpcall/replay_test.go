package httpcall

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// burst leaves 100 idle connections to each instance.
func (f *fleet) burst() {
	f.rotate = true
	var calls sync.WaitGroup
	for range 100 * len(f.instances) {
		calls.Go(func() { assert.NoError(f.t, f.get("/").err) })
	}
	calls.Wait()
	f.rotate, f.turn = false, 0
	f.runs()
}

func panicsOnDemand(w http.ResponseWriter, r *http.Request) {
	if time.Sleep(ms); r.URL.Path == "/panic" {
		hangUp(w, r)
	}
}

func TestAGetThatBreaksItsConnectionIsSentThreeTimesAtMost(t *testing.T) {
	for name, wrapped := range map[string]bool{"an http.Transport": false, "middleware": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				f := start(t, "", panicsOnDemand, panicsOnDemand, panicsOnDemand)
				if wrapped {
					f.base = NewBase(struct{ http.RoundTripper }{f.transport})
				}
				f.burst()
				require.Error(t, f.get("/panic").err)
				assert.Equal(t, []int{2, 1, 0}, f.runs(), "one replay, and then another instance")
			})
		})
	}
}

func TestConnectionsInUseBringNoFurtherReplays(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var panics atomic.Int32
		f := start(t, "", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/panic" {
				panics.Add(1)
				time.Sleep(10 * ms)
			}
			panicsOnDemand(w, r)
		})
		var others sync.WaitGroup
		for range 20 {
			others.Go(func() {
				for range 20 {
					assert.NoError(t, f.get("/").err)
					time.Sleep(3 * ms)
				}
			})
		}
		time.Sleep(2 * ms)
		require.Error(t, f.get("/panic").err)
		others.Wait()
		assert.EqualValues(t, 2, panics.Load())
	})
}

func TestIdleConnectionsThatHaveAllGoneStaleLoseNoCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var stale atomic.Bool
		f := start(t, "", func(http.ResponseWriter, *http.Request) { time.Sleep(ms) })
		f.transport.DialContext = resetOnWrite(f.dial, &stale)
		f.burst()
		time.Sleep(time.Minute)
		stale.Store(true)
		assert.NoError(t, f.get("/").err)
		assert.Equal(t, []int{1}, f.runs())
	})
}

func TestAnHTTP2ConnectionThatDiesSilentlyIsReplaced(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := start(t, "", echo)
		f.transport.Protocols = new(http.Protocols)
		f.transport.Protocols.SetUnencryptedHTTP2(true)
		f.client.Timeout = time.Second
		require.NoError(t, f.get("/").err)

		f.instances[0].era.Add(1)
		lost := 0
		for ; f.get("/").err != nil; lost++ {
			require.Less(t, lost, 10, "at a second each")
		}
		assert.Positive(t, lost)
	})
}

func TestTLSIsPingedUnlessTheBaseSaysHow(t *testing.T) {
	secure := &url.URL{Scheme: "https", Host: "pay"}
	own := &http.Transport{TLSClientConfig: new(tls.Config), HTTP2: &http.HTTP2Config{SendPingTimeout: time.Hour}}
	for want, base := range map[time.Duration]http.RoundTripper{pingAfter: nil, time.Hour: own} {
		assert.Equal(t, want, NewBase(base).roundTripper(secure).(*http.Transport).HTTP2.SendPingTimeout)
	}
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// resetOnWrite has the connections from before stale was set close after a write, as
// when the other end has forgotten them.
func resetOnWrite(dial dialFunc, stale *atomic.Bool) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		c, err := dial(ctx, network, addr)
		if stale.Load() {
			return c, err
		}
		return &forgettable{c, stale}, err
	}
}

type forgettable struct {
	net.Conn
	stale *atomic.Bool
}

func (c *forgettable) Write(p []byte) (int, error) {
	if c.stale.Load() {
		return len(p), c.Close()
	}
	return c.Conn.Write(p)
}
