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

// A peer is what a Service's calls have shown of an Instance, beside its health.
type peer struct {
	Instance
	service *Service

	target, targetForProof []string // values of proof.TargetHeader

	overdueCalls atomic.Int32 // running, and past their hedge's time
	silentSince  atomic.Int64 // when the first call began that a hedge has beaten since its last answer; or 0

	provenAt atomic.Int64           // when proof last came, or 0 if an answer has lacked it since
	prober   atomic.Pointer[prober] // set before provenAt
	probing  atomic.Bool
}

// A prober reaches an instance in the way that a call has.
type prober struct {
	base         http.RoundTripper
	scheme, host string
}

func (s *Service) knownPeer(inst Instance) *peer {
	if p, ok := s.peers.Load(inst.ID); ok && p.(*peer).Instance == inst {
		return p.(*peer)
	}
	return nil
}

func (s *Service) peer(inst Instance) *peer {
	p := s.knownPeer(inst)
	if p == nil {
		p = &peer{Instance: inst, service: s}
		p.target, p.targetForProof = p.header(0, false), p.header(p.Started, false)
		s.peers.Store(inst.ID, p)
	}
	return p
}

// Retain forgets the instances whose ID is not wanted.
func (s *Service) Retain(wanted func(id string) bool) {
	s.peers.Range(func(id, _ any) bool {
		if !wanted(id.(string)) {
			s.peers.Delete(id)
		}
		return true
	})
}

func (p *peer) header(started int64, probe bool) []string {
	return []string{proof.Target{Namespace: p.service.Namespace, Service: p.service.Name, Addr: p.Addr, Started: started, Probe: probe}.String()}
}

// proofGap spares a busy instance, and its caller, the header of proof on most answers.
const proofGap = 10 * time.Millisecond

func (p *peer) wantsProof(now time.Duration) bool {
	return now-time.Duration(p.provenAt.Load()) > proofGap
}

// answered takes Handler's header out of a response, and returns its value.
func (p *peer) answered(resp *http.Response) (answer string) {
	if p.silentSince.Load() != 0 {
		p.silentSince.Store(0)
	}
	if values := resp.Header[proof.AnswerHeader]; len(values) > 0 {
		answer = values[0]
		delete(resp.Header, proof.AnswerHeader)
	}
	return answer
}

// weigh takes in the answer to req, which asked for proof.
func (p *peer) weigh(answer string, code int, base http.RoundTripper, req *http.Request) {
	switch {
	case answer == proof.Proven:
		if p.prober.Load() == nil {
			p.prober.Store(&prober{base, req.URL.Scheme, req.Host})
		}
		p.provenAt.Store(int64(health.Now()))
	case code != http.StatusSwitchingProtocols: // whose headers the application writes by itself
		p.disprove()
	}
}

func (p *peer) disprove() {
	if p.provenAt.Load() != 0 && p.provenAt.Swap(0) != 0 {
		p.service.Disproved()
	}
}

// ProofAge returns how long ago inst last gave proof. proven is false if it never has, or if
// an answer without proof or a failure to connect has followed.
func (s *Service) ProofAge(inst Instance) (age time.Duration, proven bool) {
	p := s.knownPeer(inst)
	if p == nil {
		return 0, false
	}
	at := time.Duration(p.provenAt.Load())
	return health.Now() - at, at != 0
}

// probePath only names a probe in the log of a server that has taken over the address. Handler goes by the header.
const probePath = "/.well-known/rollcall"

// Probe asks an instance that has given proof for more, unless a probe is on its way
// already. It reports whether proof came.
func (s *Service) Probe(ctx context.Context, inst Instance) (proven bool) {
	p := s.knownPeer(inst)
	if p == nil || p.provenAt.Load() == 0 || p.probing.Swap(true) {
		return false
	}
	defer p.probing.Store(false)
	via := p.prober.Load()
	req := &http.Request{
		Method: http.MethodOptions, URL: &url.URL{Scheme: via.scheme, Host: p.Addr, Path: probePath}, Host: via.host,
		Header: http.Header{proof.TargetHeader: p.header(p.Started, true)},
	}
	resp, err := via.base.RoundTrip(req.WithContext(ctx))
	if err != nil {
		if health.IsUnreachable(err) {
			p.disprove()
		}
		return false
	}
	closeBody(resp)
	answer := p.answered(resp)
	p.weigh(answer, resp.StatusCode, via.base, req)
	return answer == proof.Proven
}
