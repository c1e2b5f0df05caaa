package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

var askScript = script("ask")

const (
	kindQuestion Kind = "question"
	kindVerdicts Kind = "verdicts"

	// QuestionKept is how long the change of a large Question can be fetched.
	QuestionKept = 30 * time.Second
)

// A Question asks a config's bindings what they would make of a change.
type Question struct {
	ID       string
	Revision int64 // the config's, when it was asked

	chunks int    // how many are stored; 0 if the change is inline
	inline string // the change
}

// A Verdict is one binding's answer to a Question.
type Verdict struct {
	BindingID string   `json:"id"`
	Host      string   `json:"host"`
	Process   string   `json:"process"`
	Error     string   `json:"error,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	Decrypts  bool     `json:"decrypts,omitempty"` // it knows of encrypted values, as the second release does not
}

// QuestionChannel returns the channel on which a config's bindings are asked.
func (s *Store) QuestionChannel(config string) string { return s.Channel(Feed{kindQuestion, config}) }

// VerdictChannel returns the channel of the answers to the Question of that ID.
func (s *Store) VerdictChannel(id string) string { return s.Channel(Feed{kindVerdicts, id}) }

// Ask publishes q about a change, and returns how many processes have heard it. A
// change that is too large for a message is stored until Withdraw, or for QuestionKept.
func (s *Store) Ask(ctx context.Context, config string, q *Question, change *model.Change) (listeners int, err error) {
	stored := chunksOf(*change)
	if len(stored) == 1 {
		q.inline, stored = stored[0], nil
	}
	q.chunks = len(stored)
	message := wire.Pack(q.ID, wire.Decimal(q.Revision), wire.Decimal(q.chunks), q.inline)
	args := append([]any{s.QuestionChannel(config), message, q.ID, QuestionKept.Milliseconds()}, arguments(stored)...)
	r, err := s.run(ctx, askScript, []string{s.key(kindQuestion, q.ID)}, args...)
	return int(r.number(0)), err
}

// Withdraw removes what Ask has stored. If that fails, it expires.
func (s *Store) Withdraw(ctx context.Context, q *Question) {
	if q.chunks > 0 {
		_, _ = call(ctx, s, func(ctx context.Context) (int64, error) { return s.rdb.Del(ctx, s.key(kindQuestion, q.ID)).Result() })
	}
}

// DecodeQuestion reads a message from a QuestionChannel.
func DecodeQuestion(message string) (q Question, ok bool) {
	items, ok := wire.Unpack(message)
	if !ok || len(items) < 4 || !wire.IsToken(items[0]) {
		return Question{}, false
	}
	return Question{ID: items[0], Revision: wire.Integer(items[1]), chunks: int(wire.Integer(items[2])), inline: items[3]}, true
}

// ReadChange returns the change that q is about. It does I/O only for a large one.
func (s *Store) ReadChange(ctx context.Context, q Question) (*model.Change, error) {
	if q.chunks == 0 {
		return model.DecodeChange(q.inline)
	}
	return s.readChange(ctx, s.key(kindQuestion, q.ID), q.ID, q.chunks)
}

// Answer publishes a verdict.
func (s *Store) Answer(ctx context.Context, q Question, v Verdict) error {
	_, err := s.publish(ctx, s.VerdictChannel(q.ID), wire.JSON(v))
	return err
}

// DecodeVerdict reads a message from a VerdictChannel.
func DecodeVerdict(message string) (v Verdict, ok bool) {
	err := json.Unmarshal([]byte(message), &v)
	return v, err == nil && v.BindingID != ""
}
