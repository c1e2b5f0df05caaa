package model

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/wire"
)

func FuzzDecodeConfig(f *testing.F) {
	f.Add([]byte(wire.Pack("confirmed", "17", "v", "1.E.2.B", "revision", "2", "tag", "B", "k:a", "1", "m:a", "2 16 B", "m:b", "1 15 A", "s:a", "1")))
	f.Add([]byte(wire.Pack("confirmed", "-1", "v", "2.x")))
	f.Add([]byte(wire.Pack("confirmed")))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := DecodeConfig(data)
		if err != nil {
			return
		}
		again, err := DecodeConfig(config.Encode())
		require.NoError(t, err)
		require.Equal(t, config.Encode(), again.Encode())
		require.Equal(t, config.Values, again.Values)
		require.False(t, again.Contradicts(config))
		require.False(t, NewMerge(config, again, nil).Needed())
	})
}
