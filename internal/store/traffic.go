package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/rollcall/rollcall/internal/wire"
)

const (
	kindTraffic Kind = "traffic"
	kindTallies Kind = "tallies"
)

// A TrafficQuestion asks a service's callers to count their calls to it.
type TrafficQuestion struct {
	ID     string        `json:"id"`
	Window time.Duration `json:"window"` // 0 takes back the question of that ID
}

// A TrafficReport is one caller's answer to a TrafficQuestion.
type TrafficReport struct {
	Process   string           `json:"process"`
	Instances map[string]Tally `json:"instances,omitempty"` // by ID, those that it called
	LastError string           `json:"error,omitempty"`     // of all its calls
}

// A Tally counts calls. Its names are short, since a report has one for each instance.
type Tally struct {
	Calls     uint64        `json:"n"`
	Failures  uint64        `json:"f,omitempty"`
	TotalTime time.Duration `json:"t"`
	LastError string        `json:"e,omitempty"`
}

// Plus returns the sum of t and a later Tally.
func (t Tally) Plus(later Tally) Tally {
	t.Calls, t.Failures, t.TotalTime = t.Calls+later.Calls, t.Failures+later.Failures, t.TotalTime+later.TotalTime
	if later.LastError != "" {
		t.LastError = later.LastError
	}
	return t
}

// TrafficChannel returns the channel on which a service's callers are asked.
func (s *Store) TrafficChannel(service string) string { return s.Channel(Feed{kindTraffic, service}) }

// TalliesChannel returns the channel of the answers to the TrafficQuestion of that ID.
func (s *Store) TalliesChannel(id string) string { return s.Channel(Feed{kindTallies, id}) }

// AskTraffic publishes q, and returns how many processes have heard it. A Cluster counts only one node's.
func (s *Store) AskTraffic(ctx context.Context, service string, q TrafficQuestion) (listeners int, err error) {
	heard, err := s.publish(ctx, s.TrafficChannel(service), wire.JSON(q))
	return int(heard), err
}

// ReportTraffic publishes an answer to q.
func (s *Store) ReportTraffic(ctx context.Context, q TrafficQuestion, r TrafficReport) error {
	_, err := s.publish(ctx, s.TalliesChannel(q.ID), wire.JSON(r))
	return err
}

// DecodeTrafficQuestion reads a message from a TrafficChannel.
func DecodeTrafficQuestion(message string) (q TrafficQuestion, ok bool) {
	err := json.Unmarshal([]byte(message), &q)
	return q, err == nil && wire.IsToken(q.ID)
}

// DecodeTrafficReport reads a message from a TalliesChannel.
func DecodeTrafficReport(message string) (r TrafficReport, ok bool) {
	err := json.Unmarshal([]byte(message), &r)
	return r, err == nil && r.Process != ""
}
