package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/config/model"
	"github.com/rollcall/rollcall/internal/wire"
)

func FuzzDecodeEvent(f *testing.F) {
	const before, after = "1.E.1.A", "1.E.2.B"
	f.Add(wire.Pack("", after, "i:a", `L 1 O 0 1 0 100 {"addr":"h:1","weight":1}`))
	f.Add(wire.Pack(before, after, "i:a", "U 1 O 0 1 0 100 "))
	f.Add(wire.Pack(before, after, "2 1700000000000000 B", "set", "k", "v", "del", "j", ""))
	f.Add(wire.Pack(before, after, "origin", "keys", "1"))
	f.Add(wire.Pack(before, "2.x"))
	f.Add("9999999999999999999999:")
	f.Fuzz(func(t *testing.T, message string) {
		event, err := DecodeEvent(message)
		if err != nil {
			return
		}
		again, err := DecodeEvent(wire.Pack(event.Before.String(), event.After.String()) + wire.Pack(event.Change...))
		require.NoError(t, err)
		require.Equal(t, event, again)

		records, _ := DecodeRecords(event.Change)
		for _, r := range records.Good {
			require.GreaterOrEqual(t, r.TTL.Milliseconds(), int64(0))
			require.True(t, r.State != Live || r.Body.Weight > 0)
		}
		config := &model.Config{Values: map[string]model.Value{}}
		config.Next(event.After, event.Change)
		require.Empty(t, config.Values, "a copy never changes")
		inv := DecodeInvalidation(event.Change)
		require.True(t, inv.All || event.Change[1] == "keys")
	})
}
