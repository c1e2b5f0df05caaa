package store

import (
	"context"
	"strings"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

// chunksOf encodes a change, and splits it into chunks of the size of one reply.
func chunksOf(change model.Change) (chunks []string) {
	for rest := change.Encode(); rest != ""; {
		size := min(len(rest), chunkBytes)
		chunks, rest = append(chunks, rest[:size]), rest[size:]
	}
	return chunks
}

// readChange fetches a change's chunks from a hash, one at a time so that Redis
// buffers little. It gives ErrMissing if the hash no longer holds the change of that ID.
func (s *Store) readChange(ctx context.Context, key, id string, chunks int) (*model.Change, error) {
	var text strings.Builder
	for n := range chunks {
		found, err := s.readFields(ctx, key, "id", wire.Decimal(n))
		if err != nil {
			return nil, err
		}
		if found.text(0) != id {
			return nil, ErrMissing
		}
		text.WriteString(found.text(1))
	}
	return model.DecodeChange(text.String())
}
