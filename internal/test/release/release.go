// Package release builds programs against the released commit, which it takes from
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

// Commit is the release. .ci/apidiff reads it from this line.
const Commit = "9829291be15751c5373724e7732fbdf1c9053a8a"

// ErrNoHistory means that the sources are not a clone that has Commit.
var ErrNoHistory = errors.New("the released commit " + Commit[:7] + " is not in git history, as in a module zip or a shallow clone")

// Build writes the release's files into dir, which must be empty, and compiles one
// of today's main packages among them. pkg is its directory from the repository's
// root. It may import the packages beneath it, and what the release has.
func Build(dir, pkg string) (binary string, err error) {
	root, err := run(".", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoHistory, err)
	}
	today := strings.TrimSpace(string(root))
	archive, err := run(today, "git", "archive", "--format=zip", "-0", Commit)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoHistory, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return "", err
	}
	if err := os.CopyFS(filepath.Join(dir, pkg), os.DirFS(filepath.Join(today, pkg))); err != nil {
		return "", err
	}
	binary = filepath.Join(dir, "released")
	_, err = run(filepath.Join(dir, pkg), "go", "build", "-buildvcs=false", "-o", binary)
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
