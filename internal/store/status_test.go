package store

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/test/redistest"
)

func TestAReportThatArrivesAfterCloseAndDeleteDoesNotBringTheConfigBack(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		st, ctx := storeOn(t, s), t.Context()
		late := Report{Config: "app", Schema: model.NewSchema([]model.Declaration{{Key: "n", Type: "int"}}), Seq: 1, Status: Status{ID: "b"}}
		last := late
		last.Seq, last.Status.Closed = 2, true
		renewal := last // of a routine that listed the binding before it closed
		renewal.Seq++
		require.NoError(t, st.Report(ctx, time.Hour, []Report{last}))
		_, err := st.Remove(ctx, "app", "")
		require.NoError(t, err)

		require.NoError(t, st.Report(ctx, time.Hour, []Report{late, renewal}))
		assert.Equal(t, []string{st.key(kindStatuses, "app")}, s.Keys())
		_, err = st.Remove(ctx, "app", "")
		assert.NoError(t, err, "it does not count as bound")
	})
}

func TestChecksRenewADeclarationWhicheverOfThemCarryItsReports(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		st, ctx := storeOn(t, s), t.Context()
		report := Report{Config: "app", Schema: model.NewSchema([]model.Declaration{{Key: "n", Type: "int"}}), Seq: 1, Status: Status{ID: "b"}}
		require.NoError(t, st.Report(ctx, time.Hour, []Report{report}))
		used := func() *redis.StringCmd {
			return s.Admin.HGet(ctx, st.key(kindDeclarations, "app"), "used:"+report.Schema.ID)
		}
		require.NoError(t, used().Err())
		s.Do("HDEL", st.key(kindDeclarations, "app"), "used:"+report.Schema.ID)
		for range thoroughEvery {
			for _, part := range []Batch{{TTL: time.Hour, Reports: []Report{report}}, {}} {
				_, err := st.Exchange(ctx, part)
				require.NoError(t, err)
			}
		}
		assert.NoError(t, used().Err())
	})
}

func TestAReportThatIsOvertakenStillDeclares(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		st, ctx := storeOn(t, s), t.Context()
		first := Report{Config: "app", Schema: model.NewSchema([]model.Declaration{{Key: "n", Type: "int"}}), Declare: true, Seq: 1, Status: Status{ID: "b"}}
		second := first
		second.Declare, second.Seq, second.Status.Revision = false, 2, 7
		result, err := st.Exchange(ctx, Batch{TTL: time.Hour, Reports: []Report{second}})
		require.NoError(t, err)
		require.ErrorIs(t, result.Reports[0], ErrUndeclared)

		require.NoError(t, st.Report(ctx, time.Hour, []Report{first}))
		assert.Contains(t, s.Keys(), st.key(kindDeclarations, "app"))
		assert.Contains(t, s.Admin.HGet(ctx, st.key(kindStatuses, "app"), "b").Val(), `"revision":7`)
	})
}
