package redistest

import (
	"net"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAClosedListenerRefusesWhileProgramsStart(t *testing.T) {
	var starting sync.WaitGroup
	t.Cleanup(starting.Wait)
	for range 4 {
		starting.Go(func() {
			for t.Context().Err() == nil {
				assert.NoError(t, exec.Command(os.Args[0], "-test.list=none").Run())
			}
		})
	}
	for range 500 {
		l := Listen(t)
		require.NoError(t, l.Close())
		_, err := net.Dial("tcp", l.Addr().String())
		require.Error(t, err)
	}
}
