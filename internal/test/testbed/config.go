package testbed

import (
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
)

// Read returns a config as Redis holds it.
func (n *Node) Read(config string) rollcall.ConfigState {
	n.t.Helper()
	state, err := n.Config(config).Read(n.t.Context())
	require.NoError(n.t, err)
	return state
}

// Values returns the keys that are set.
func Values(state rollcall.ConfigState) map[string]string {
	set := map[string]string{}
	for key, entry := range state.Entries {
		if entry.IsSet {
			set[key] = entry.Value
		}
	}
	return set
}

// History returns a config's revisions, newest first.
func (n *Node) History(config string) []rollcall.Revision {
	n.t.Helper()
	revisions, err := n.Config(config).History(n.t.Context())
	require.NoError(n.t, err)
	return revisions
}

// RollBack makes a config as it was after a revision, and returns the new revision.
func (n *Node) RollBack(config string, to int64) int64 {
	n.t.Helper()
	plan, err := n.Config(config).PlanRollback(n.t.Context(), to)
	require.NoError(n.t, err)
	revision, err := n.Config(config).Apply(n.t.Context(), plan)
	require.NoError(n.t, err)
	return revision
}
