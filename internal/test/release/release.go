// Package release builds programs against the released commits, which it takes from
// git history, so that tests and benchmarks can run them beside today's code.
package release

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A Commit is a release.
type Commit string

// The releases. .ci/apidiff reads them from these lines.
const (
	First  Commit = "9829291be15751c5373724e7732fbdf1c9053a8a"
	Second Commit = "fbc0480471a764e55b7890d5b9f5fb5335742842"
)

// All lists the releases, oldest first.
var All = []Commit{First, Second}

// String returns the short form that git shows.
func (c Commit) String() string { return string(c[:7]) }

// ErrNoHistory means that the sources are not a clone that has the commit.
var ErrNoHistory = errors.New("the released commit is not in git history, as in a module zip or a shallow clone")

// Build writes the release's files into dir, which must be empty, and compiles one
// of today's main packages among them. pkg is its directory from the repository's
// root. It may import the packages beneath it, and what the release has. A file
// that needs more than the first release has is marked "//go:build !firstrelease".
func (c Commit) Build(dir, pkg string) (binary string, err error) {
	today, err := c.extract(dir)
	if err != nil {
		return "", err
	}
	if err := os.RemoveAll(filepath.Join(dir, pkg)); err != nil { // the release's own version of it
		return "", err
	}
	if err := os.CopyFS(filepath.Join(dir, pkg), os.DirFS(filepath.Join(today, pkg))); err != nil {
		return "", err
	}
	return c.compile(dir, pkg)
}

// BuildCommand writes the release's files into dir, which must be empty, and compiles its command.
func (c Commit) BuildCommand(dir string) (binary string, err error) {
	if _, err := c.extract(dir); err != nil {
		return "", err
	}
	return c.compile(dir, "cmd/rollcall")
}

// File returns one of the release's files, by its path from the repository's root.
func (c Commit) File(path string) ([]byte, error) {
	text, err := run(".", "git", "show", string(c)+":"+path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoHistory, err)
	}
	return text, nil
}

// extract writes the release's files into dir, and returns the root of today's.
func (c Commit) extract(dir string) (today string, err error) {
	root, err := run(".", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoHistory, err)
	}
	today = strings.TrimSpace(string(root))
	archive, err := run(today, "git", "archive", "--format=zip", "-0", string(c))
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoHistory, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	return today, os.CopyFS(dir, files)
}

func (c Commit) compile(dir, pkg string) (binary string, err error) {
	binary = filepath.Join(dir, "released")
	// With -trimpath, Go's build cache serves the same sources in any directory.
	args := []string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", binary}
	if c == First {
		args = append(args, "-tags=firstrelease")
	}
	_, err = run(filepath.Join(dir, pkg), "go", args...)
	return binary, err
}

func run(dir, program string, args ...string) ([]byte, error) {
	var complaint strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &complaint
	cmd.Env = append(cmd.Environ(), "GOWORK=off") // a workspace would bring today's code back in
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", program, args[0], err, complaint.String())
	}
	return out, nil
}
