//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/test/release"
)

// benchOversized gives input that is past a limit to the release's command and to today's,
// each time in a new process. The time is until the refusal, and the memory is the
// process's peak resident size. A run is cut off after 5 s, or at 1.5 GB.
func benchOversized() {
	old, err := release.Second.BuildCommand(must(os.MkdirTemp(scratch, "release")))
	if errors.Is(err, release.ErrNoHistory) {
		fmt.Println("\nSkipped: a comparison with the release needs a full git clone.")
		return
	}
	check(err)
	now := filepath.Join(scratch, "rollcall")
	check(child("go", "build", "-C", "..", "-buildvcs=false", "-o", now, "./cmd/rollcall").Run())
	s := startRedis()
	defer s.stop()

	manySet, manyKeys := numberedKeys(100_000)
	someSet, _ := numberedKeys(5_000)
	heading("input past a limit", "release, s", "MB", "today, s", "MB")
	for _, input := range []struct {
		name string
		give func(command string) refusal
	}{
		{"a PATCH of 100,000 keys, all secret", s.patching(manySet, manyKeys)},
		{"a PATCH of 5,000 keys and a secret's name of 1 MB", s.patching(someSet, []string{strings.Repeat("x", 1e6)})},
		{"import of a YAML list of 30 MB", s.importing("items:\n" + strings.Repeat("- 1\n", 30e6/4))},
		{"import of a YAML table of 30 MB", s.importing("items:\n" + strings.Repeat("- {id: 1, name: abc}\n", 30_000_000/21))},
	} {
		before, after := input.give(old), input.give(now)
		if after.cutOff {
			panic("today's command has not refused " + input.name)
		}
		took := fmt.Sprintf("%.2f", before.took.Seconds())
		if before.cutOff {
			took = "cut off at " + took
		}
		row(input.name, took, fmt.Sprintf("%.0f", before.megabytes), atMost(after.took.Seconds(), 1), atMost(after.megabytes, 200))
	}
}

func numberedKeys(count int) (set map[string]string, keys []string) {
	set = map[string]string{}
	for i := range count {
		keys = append(keys, fmt.Sprintf("key.%06d", i))
		set[keys[i]] = "v"
	}
	return set, keys
}

type refusal struct {
	took      time.Duration
	megabytes float64
	cutOff    bool
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// awaitRefusal watches a process while refuse waits for its answer, which must name a limit.
func awaitRefusal(process *os.Process, refuse func() (answer string)) (r refusal) {
	began, answered := time.Now(), make(chan string, 1)
	go func() { answered <- refuse() }()
	measure := func() {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid)) // it may have just exited
		if found := peakResident.FindSubmatch(status); found != nil {
			r.megabytes = must(strconv.ParseFloat(string(found[1]), 64)) * 1024 / 1e6
		}
		r.took = time.Since(began)
	}
	for ; r.took < sized(5*time.Second, 2*time.Second) && r.megabytes < 1500; measure() {
		select {
		case answer := <-answered:
			if measure(); !strings.Contains(answer, "limit") {
				panic(fmt.Sprintf("the answer names no limit: %.300s", answer))
			}
			return r
		case <-time.After(2 * time.Millisecond):
		}
	}
	_ = process.Kill()
	<-answered
	r.cutOff = true
	return r
}

func (s *server) command(binary string, args ...string) *exec.Cmd {
	cmd := child(binary, append([]string{"--redis", "redis://" + s.addr}, args...)...)
	cmd.Stderr = nil
	return cmd
}

func (s *server) patching(set map[string]string, secrets []string) func(string) refusal {
	body := must(json.Marshal(struct {
		Set     map[string]string `json:"set"`
		Secrets []string          `json:"secrets"`
	}{set, secrets}))
	return func(binary string) refusal {
		console := &server{addr: freeAddr()}
		defer console.start(s.command(binary, "serve", "--listen", console.addr)).stop()
		req := must(http.NewRequestWithContext(ctx, http.MethodPatch, "http://"+console.addr+"/api/v1/configs/app", bytes.NewReader(body)))
		return awaitRefusal(console.process.Process, func() string {
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				return err.Error()
			}
			answer, _ := io.ReadAll(resp.Body) // a part of it names no limit
			_ = resp.Body.Close()
			return string(answer)
		})
	}
}

func (s *server) importing(text string) func(string) refusal {
	file := filepath.Join(must(os.MkdirTemp(scratch, "import")), "app.yaml")
	check(os.WriteFile(file, []byte(text), 0o600))
	return func(binary string) refusal {
		var complaint strings.Builder
		cmd := s.command(binary, "config", "import", "app", file)
		cmd.Stderr = &complaint
		check(cmd.Start())
		return awaitRefusal(cmd.Process, func() string { return fmt.Sprint(cmd.Wait(), ": ", complaint.String()) })
	}
}
