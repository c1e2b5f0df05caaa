//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func TestALanesInstanceIsRegisteredListedAndDrained(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s := redistest.Mini(t)
	sh := shell{t: t, url: "redis://" + s.Addr}
	sh.fails(exitUsage, "--lane is empty", "register", "pay", "127.0.0.1:1", "--lane", "")

	startRegister(t, s.Addr, "pay", "127.0.0.1:1", "--id", "branch", "--lane", "ann")
	redistest.Until(t, "it is listed", func() bool { return strings.Contains(sh.ok("instances", "pay"), "in lane ann") })
	assert.Regexp(t, `"draining":true,.*"lane":"ann"}`, sh.ok("instances", "pay", "--json"))
	assert.Contains(t, sh.ok("drain", "pay", "branch"), "draining, in lane ann")
	r := sh.run("undrain", "pay", "branch")
	assert.NotContains(t, r.stdout+r.stderr, "draining")
}
