package main

import (
	"os"
	"os/exec"
	"testing"
)

// program finds an installed program. Under -short the test skips.
func program(t *testing.T, name string) string {
	if testing.Short() {
		t.Skip("it starts " + name)
	}
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	missing(t, name)
	return ""
}

// missing skips the test or, with CI=true, fails it.
func missing(t *testing.T, name string) {
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s", name)
	}
	t.Skipf("%[1]s is not installed; on Debian: apt-get install %[1]s", name)
}
