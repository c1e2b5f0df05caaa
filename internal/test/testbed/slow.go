package testbed

import "testing"

// Slow skips, under -short, a test that takes seconds or starts other programs than one Redis.
func Slow(t testing.TB) {
	if testing.Short() {
		t.Skip("slow; run without -short")
	}
}
