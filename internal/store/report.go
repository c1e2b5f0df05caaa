package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/config/model"
)

// A Report renews a schema's declaration and, if its Status has an ID, that status.
type Report struct {
	Config  string
	Schema  model.Schema
	Declare bool   // send the declaration at once, not only if Redis lacks it
	Seq     uint64 // orders one binding's reports
	Status  Status
}

// ReportBatch is the most reports that a Batch takes.
const ReportBatch = batchSize / 2

// Report stores reports for ttl. One that fails does not stop the others.
func (s *Store) Report(ctx context.Context, ttl time.Duration, reports []Report) error {
	var failure error
	for reports = slices.Clone(reports); len(reports) > 0; {
		batch := reports[:min(len(reports), ReportBatch)]
		reports = reports[len(batch):]
		result, err := s.renew(ctx, Batch{TTL: ttl, Reports: batch})
		if err != nil {
			return err
		}
		for i, r := range batch {
			if errors.Is(result.Reports[i], ErrUndeclared) {
				r.Declare = true
				reports = append(reports, r)
			} else {
				failure = cmp.Or(failure, result.Reports[i])
			}
		}
	}
	return failure
}
