// Package redistest starts Redis servers for tests, on loopback, and puts a
// faulty network in front of them.
package redistest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for a condition before it fails.
const Patience = 30 * time.Second

// A Server is a miniredis or a redis-server process. It ends with its test.
type Server struct {
	Addr  string
	Admin *redis.Client        // a direct connection, for looking and for doing damage
	Mini  *miniredis.Miniredis // nil for a real server

	t       testing.TB
	dir     string
	command []string
	process *os.Process
	exited  chan struct{}
}

// Each runs test in parallel on a miniredis and, unless -short is given, on a real server.
func Each(t *testing.T, test func(t *testing.T, s *Server)) {
	t.Helper()
	t.Parallel()
	t.Run("miniredis", func(t *testing.T) {
		t.Parallel()
		test(t, Mini(t))
	})
	t.Run("redis", func(t *testing.T) {
		if testing.Short() {
			t.Skip("run without -short to repeat it on a real server")
		}
		t.Parallel()
		test(t, Real(t))
	})
}

// Mini starts a miniredis.
func Mini(t testing.TB) *Server {
	m := miniredis.RunT(t)
	s := &Server{Addr: m.Addr(), Mini: m, t: t, Admin: redis.NewClient(&redis.Options{Addr: m.Addr(), ReadTimeout: Patience})}
	t.Cleanup(func() { _ = s.Admin.Close() })
	return s
}

// Real starts the binary in REDIS_SERVER, or redis-server, with the given lines
// of configuration. Without one it skips the test or, with CI=true, fails it.
func Real(t testing.TB, config ...string) *Server { return start(t, config) }

func start(t testing.TB, config []string, flags ...string) *Server {
	t.Helper()
	binary, err := exec.LookPath(cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"))
	if err != nil {
		if os.Getenv("CI") == "true" || os.Getenv("REDIS_SERVER") != "" {
			t.Fatalf("this test needs a real Redis: %v", err)
		}
		t.Skip("no real Redis: install redis-server, or name its binary in REDIS_SERVER")
	}
	s := &Server{t: t, dir: t.TempDir()}
	file := filepath.Join(s.dir, "redis.conf")
	s.command = append([]string{binary, file}, flags...)
	t.Cleanup(s.Kill)
	for attempt := 1; ; attempt++ {
		port := freePort(t)
		lines := append([]string{"bind 127.0.0.1", "port " + port, `save ""`, "logfile log"}, config...)
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
		s.Addr = "127.0.0.1:" + port
		admin := redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: Patience})
		t.Cleanup(func() { _ = admin.Close() })
		s.Admin = admin
		if err = s.launch(); err == nil {
			return s
		}
		require.Less(t, attempt, 3, "starting Redis: %v", err) // another process may have taken the port
	}
}

func (s *Server) launch() error {
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Dir = s.dir
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	_ = os.Remove(filepath.Join(s.dir, "log"))
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it ends by being killed
	}()
	// The log, unlike a connection, cannot be answered by another's server.
	for deadline := time.After(Patience); ; {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		if text := string(log); strings.Contains(text, "eady to accept connections") || strings.Contains(text, "Sentinel ID is") {
			return nil
		}
		select {
		case <-exited:
			log, _ = os.ReadFile(filepath.Join(s.dir, "log"))
			return fmt.Errorf("it exited: %s%s", output.String(), log)
		case <-deadline:
			s.Kill()
			return fmt.Errorf("it is not ready: %s", log)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// Kill ends a real server as kill -9 does.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // it may have exited
		<-s.exited
	}
}

// Restart kills a real server and starts it again, on the same port and files.
func (s *Server) Restart() {
	s.Kill()
	require.NoError(s.t, s.launch())
}

// FailToSave makes a real server's snapshot fail, as a full disk does. Until mend
// is called, the server answers MISCONF to every write, and to PING.
func (s *Server) FailToSave() (mend func()) {
	require.NoError(s.t, os.Mkdir(filepath.Join(s.dir, "dump.rdb"), 0o700))
	s.Do("CONFIG", "SET", "save", "3600 1")
	s.Do("BGSAVE")
	Until(s.t, "the snapshot has failed", func() bool {
		return strings.Contains(s.Info("persistence"), "rdb_last_bgsave_status:err")
	})
	return func() { s.Do("CONFIG", "SET", "save", "") }
}

// Do runs a command that must succeed.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	cmd := s.Admin.Do(context.Background(), args...)
	require.NoError(s.t, cmd.Err(), "%v", args)
	return cmd
}

// Keys lists every key.
func (s *Server) Keys() []string {
	keys, err := s.Do("KEYS", "*").StringSlice()
	require.NoError(s.t, err)
	return keys
}

// Until waits for a condition.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
