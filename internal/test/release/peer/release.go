package peer

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/release"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// A Release starts the clients and the command of a released version.
type Release struct {
	Commit release.Commit
	User   string // the line of redis.conf for the user that it documents: rollcall, with PASSWORD
}

// Of builds nothing yet. It skips the test under -short, and also without git
// history, unless CI=true.
func Of(t testing.TB, commit release.Commit) *Release {
	t.Helper()
	if testing.Short() {
		t.Skip("it builds a released version")
	}
	page, err := commit.File("docs/operations.md")
	if errors.Is(err, release.ErrNoHistory) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	rules := regexp.MustCompile(`(?m)^ACL SETUSER (.*)$`).FindSubmatch(page)
	require.NotNil(t, rules)
	return &Release{Commit: commit, User: "user " + string(rules[1])}
}

// Start starts a released client. It ends with the test.
func (r *Release) Start(t testing.TB, redisURL string, opts rollcall.Options) *Peer {
	t.Helper()
	encoded, err := json.Marshal(opts)
	require.NoError(t, err)
	puppet := buildOnce(t, "the client of "+r.Commit.String(), func(dir string) (string, error) {
		return r.Commit.Build(dir, "internal/test/release/puppet")
	})
	cmd := exec.Command(puppet, redisURL, string(encoded))
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	return newPeer(t, struct {
		io.Reader
		io.WriteCloser
	}{stdout, stdin}, func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
}

// Command returns the release's rollcall command, set to use the Redis at redisURL.
func (r *Release) Command(t testing.TB, redisURL string) Command {
	t.Helper()
	return Command{t, buildOnce(t, "the command of "+r.Commit.String(), r.Commit.BuildCommand), redisURL}
}

// TodaysCommand is like [Release.Command] for today's version.
func TodaysCommand(t testing.TB, redisURL string) Command {
	t.Helper()
	return Command{t, buildOnce(t, "today's command", func(dir string) (string, error) {
		binary := filepath.Join(dir, "rollcall")
		build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, "github.com/rollcall/rollcall/cmd/rollcall")
		build.Stderr = os.Stderr
		return binary, build.Run()
	}), redisURL}
}

var (
	buildsMu sync.Mutex
	builds   = map[string]func() (binary string, err error){}
)

// buildOnce shares a binary among all the tests of a package, and removes it after the last.
func buildOnce(t testing.TB, name string, build func(dir string) (binary string, err error)) string {
	t.Helper()
	buildsMu.Lock()
	if builds[name] == nil {
		builds[name] = sync.OnceValues(func() (string, error) {
			dir, err := os.MkdirTemp("", "rollcall-build")
			if err != nil {
				return "", err
			}
			testbed.AtExit(func() { _ = os.RemoveAll(dir) })
			return build(dir)
		})
	}
	built := builds[name]
	buildsMu.Unlock()
	binary, err := built()
	require.NoError(t, err, "building %s", name)
	return binary
}
