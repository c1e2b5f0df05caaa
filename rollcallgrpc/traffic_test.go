package rollcallgrpc_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestTrafficCountsCallsAndNamesTheCode(t *testing.T) {
	n, c, sick := trio(t)
	sick.code.Store(uint32(codes.DataLoss))
	testbed.StartLoad(t, 1, func() error { // one key, so that no instance is set aside
		_, err := c.call(rollcall.WithKey(t.Context(), "k"))
		return err
	})
	var traffic rollcall.Traffic
	redistest.Until(t, "each instance is called in one window", func() bool {
		traffic, _ = n.Traffic(t.Context(), service, 100*time.Millisecond)
		return len(traffic.Instances) == 3
	})
	assert.Zero(t, traffic.Instances["a"].Failures)
	assert.Equal(t, traffic.Instances["c"].Calls, traffic.Instances["c"].Failures)
	assert.Equal(t, "status DataLoss", traffic.Instances["c"].LastError)
}
