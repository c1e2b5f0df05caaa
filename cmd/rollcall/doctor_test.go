package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
)

func TestDoctorFailsOnlyForWhatIsBroken(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t, "user deaf on >pw ~* resetchannels +@all")
	sh := shell{t: t, url: "redis://" + s.Addr}
	assert.Regexp(t, `\nrisk +persistence +Nothing is saved.*\n +-> Set appendonly yes`, sh.ok("doctor"))

	r := shell{t: t, url: "redis://deaf:pw@" + s.Addr}.fails(exitFailure, "will not work", "doctor", "--json")
	var findings []map[string]string
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &findings))
	assert.Subset(t, findings[2], map[string]string{"check": "channels", "level": "broken"})
	assert.Contains(t, findings[2]["advice"], "&rollcall:*")

	r = shell{t: t, url: "redis://deaf:hunter2@" + s.Addr}.fails(exitFailure, "cannot use Redis at "+s.Addr+": WRONGPASS", "doctor")
	assert.NotContains(t, r.stdout+r.stderr, "hunter2")
	assert.Contains(t, shell{t: t, url: "redis://deaf@" + s.Addr}.run("doctor").stderr, "this is about the user default")
	assert.Empty(t, sh.run("doctor").stderr)
	sh.fails(exitUsage, "namespace is empty", "doctor", "-n", "")
}
