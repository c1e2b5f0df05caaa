package redistest

import (
	"context"
	"os"
)

// NeedsSelectors skips the test or, with CI=true, fails it, on a server before Redis 7.
func (s *Server) NeedsSelectors() {
	s.t.Helper()
	err := s.Admin.Do(context.Background(), "ACL", "DRYRUN", "default", "PING").Err() // they came together
	if err != nil && os.Getenv("CI") == "true" {
		s.t.Fatalf("this test needs Redis 7 or later: %v", err)
	} else if err != nil {
		s.t.Skip("rights by config need Redis 7 or later; name its binary in REDIS_SERVER")
	}
}

// SetUser runs ACL SETUSER.
func (s *Server) SetUser(name, password string, rules []string) {
	s.t.Helper()
	command := []any{"ACL", "SETUSER", name, ">" + password}
	for _, rule := range rules {
		command = append(command, rule)
	}
	s.Do(command...)
}
