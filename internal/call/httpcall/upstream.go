package httpcall

import (
	"context"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/call/health"
	"github.com/rollcall/rollcall/internal/call/proof"
)

// An Instance is one registration of a service, at one address.
type Instance struct {
	ID, Addr string
	Started  int64 // in Unix milliseconds
}

// An upstream is what HTTP calls know of an Instance beside its health: whether it is slow
// to answer, and when it last proved that it is the registration that they mean.
type upstream struct {
	Instance
	service *Service

	target, targetForProof []string // the values of proof.TargetHeader, formatted once

	overdueCalls atomic.Int32 // attempts that are still running after the hedge's delay

	// silentSince is when an attempt began that a hedge has beaten. Any answer resets it to 0.
	silentSince atomic.Int64

	provenAt atomic.Int64           // when proof last came, or 0 if an answer has lacked it since
	prober   atomic.Pointer[prober] // set before provenAt
	probing  atomic.Bool
}

// A prober is how a call reached an instance. A probe goes the same way, so that it has the same TLS settings.
type prober struct {
	base         http.RoundTripper
	scheme, host string
}

func (s *Service) knownUpstream(inst Instance) *upstream {
	if u, ok := s.upstreams.Load(inst.ID); ok && u.(*upstream).Instance == inst {
		return u.(*upstream)
	}
	return nil
}

func (s *Service) upstream(inst Instance) *upstream {
	u := s.knownUpstream(inst)
	if u == nil {
		u = &upstream{Instance: inst, service: s}
		u.target, u.targetForProof = u.header(0, false), u.header(u.Started, false)
		s.upstreams.Store(inst.ID, u)
	}
	return u
}

// Retain forgets the instances whose ID is not wanted.
func (s *Service) Retain(wanted func(id string) bool) {
	s.upstreams.Range(func(id, _ any) bool {
		if !wanted(id.(string)) {
			s.upstreams.Delete(id)
		}
		return true
	})
}

func (u *upstream) header(started int64, probe bool) []string {
	return []string{proof.Target{Namespace: u.service.Namespace, Service: u.service.Name, Addr: u.Addr, Started: started, Probe: probe}.String()}
}

func (u *upstream) targetHeader(wantsProof bool) []string {
	if wantsProof {
		return u.targetForProof
	}
	return u.target
}

// proofGap is how long a proof stays fresh enough. Calls within it ask for none, which spares
// a busy instance and its caller a header on most answers.
const proofGap = 10 * time.Millisecond

func (u *upstream) wantsProof(now time.Duration) bool {
	return now-time.Duration(u.provenAt.Load()) > proofGap
}

// answered takes Handler's header out of a response, and returns its value.
func (u *upstream) answered(resp *http.Response) (answer string) {
	if u.silentSince.Load() != 0 {
		u.silentSince.Store(0)
	}
	if values := resp.Header[proof.AnswerHeader]; len(values) > 0 {
		answer = values[0]
		delete(resp.Header, proof.AnswerHeader)
	}
	return answer
}

// noteProof takes in the answer to req, which asked for proof.
func (u *upstream) noteProof(answer string, code int, base http.RoundTripper, req *http.Request) {
	switch {
	case answer == proof.Proven:
		if u.prober.Load() == nil {
			u.prober.Store(&prober{base, req.URL.Scheme, req.Host})
		}
		u.provenAt.Store(int64(health.Now()))
	case code != http.StatusSwitchingProtocols: // an application writes a 101 on the raw connection, without Handler's header
		u.disprove()
	}
}

func (u *upstream) disprove() {
	if u.provenAt.Load() != 0 && u.provenAt.Swap(0) != 0 {
		u.service.Disproved()
	}
}

// ProofAge returns how long ago inst last gave proof. proven is false if it never has, or if
// an answer without proof or a failure to connect has followed.
func (s *Service) ProofAge(inst Instance) (age time.Duration, proven bool) {
	u := s.knownUpstream(inst)
	if u == nil {
		return 0, false
	}
	at := time.Duration(u.provenAt.Load())
	return health.Now() - at, at != 0
}

// probePath only names a probe in the log of a server that has taken over the address. Handler goes by the header.
const probePath = "/.well-known/rollcall"

// Probe asks an instance that has given proof for more, unless a probe is on its way
// already. It reports whether proof came.
func (s *Service) Probe(ctx context.Context, inst Instance) (proven bool) {
	u := s.knownUpstream(inst)
	if u == nil || u.provenAt.Load() == 0 || u.probing.Swap(true) {
		return false
	}
	defer u.probing.Store(false)
	via := u.prober.Load()
	req := &http.Request{
		Method: http.MethodOptions, URL: &url.URL{Scheme: via.scheme, Host: u.Addr, Path: probePath}, Host: via.host,
		Header: http.Header{proof.TargetHeader: u.header(u.Started, true)},
	}
	resp, err := via.base.RoundTrip(req.WithContext(ctx))
	if err != nil {
		if health.IsUnreachable(err) {
			u.disprove()
		}
		return false
	}
	closeBody(resp)
	answer := u.answered(resp)
	u.noteProof(answer, resp.StatusCode, via.base, req)
	return answer == proof.Proven
}
