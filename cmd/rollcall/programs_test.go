//go:build linux

package main

// These tests run the manual's snippets with the real programs. Only addresses are replaced.

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

// snippets returns a page's code blocks in one language, with each old text replaced by the new one after it.
func snippets(t *testing.T, page, language string, oldNew ...string) (blocks []string) {
	text, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	for _, found := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, found[1])
	}
	for i := 0; i < len(oldNew); i += 2 { // or the program would use an address that is not the test's
		require.Contains(t, strings.Join(blocks, ""), oldNew[i])
	}
	for i := range blocks {
		blocks[i] = strings.NewReplacer(oldNew...).Replace(blocks[i])
	}
	return blocks
}

// startProgram runs a command in dir, and ends it and its children with the test.
func startProgram(t *testing.T, dir string, env []string, command ...string) {
	var out testbed.Buffer
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), env...), &out, &out
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		if t.Failed() {
			t.Log(out.String())
		}
	})
}

// startScript runs a shell snippet in dir, where rollcall is this command on that Redis.
func startScript(t *testing.T, dir, redisAddr, script string) {
	self, err := os.Executable()
	require.NoError(t, err)
	bin := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "rollcall")))
	env := []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "ROLLCALL_TEST_AS_COMMAND=1", "ROLLCALL_REDIS=" + redisAddr}
	startProgram(t, dir, env, "sh", "-c", script)
}

func freeAddr(t *testing.T) string {
	l := redistest.Listen(t)
	require.NoError(t, l.Close())
	return l.Addr().String()
}

// fetch returns the body of a 200, or what went wrong.
func fetch(url string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: redistest.Patience}
	resp, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	if body, err := io.ReadAll(resp.Body); err == nil && resp.StatusCode == http.StatusOK {
		return string(body)
	}
	return resp.Status
}

// A backend is an instance of pay that answers with its ID.
type backend struct {
	*rollcall.Registration
	server *http.Server
}

func startBackend(t *testing.T, n *testbed.Node, addr string, inst rollcall.Instance) backend {
	ln, err := net.Listen("tcp", addr)
	require.NoError(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, inst.ID) })}
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(func() { _ = server.Close() })
	inst.Service, inst.Addr = "pay", ln.Addr().String()
	return backend{n.Must(inst), server}
}

func (b backend) drain(t *testing.T) {
	require.NoError(t, b.Update(t.Context(), func(i *rollcall.Instance) { i.Draining = true }))
}

// A caller calls a proxy. Once the proxy has answered, every call must succeed.
type caller struct {
	t         *testing.T
	addr, url string
}

func callerOf(t *testing.T, addr string) caller {
	c := caller{t, addr, "http://" + addr + "/"}
	redistest.Until(t, "the proxy has an instance", func() bool { return len(fetch(c.url)) == 1 })
	return c
}

// tally counts who answers 24 calls.
func (c caller) tally() map[string]int {
	counts := map[string]int{}
	for range 24 {
		id := fetch(c.url)
		require.Len(c.t, id, 1, "a call failed")
		counts[id]++
		time.Sleep(5 * time.Millisecond) // bounds the load
	}
	return counts
}

// reaches waits until the calls go to the instances named by the letters of ids, and to no other.
func (c caller) reaches(ids string) {
	c.t.Helper()
	redistest.Until(c.t, "calls reach just "+ids, func() bool {
		counts := c.tally()
		return len(counts) == len(ids) && !strings.ContainsFunc(ids, func(id rune) bool { return counts[string(id)] == 0 })
	})
}

// startHAProxy runs the manual's config on the DNS server at dnsAddr, and returns its own address.
func startHAProxy(t *testing.T, dnsAddr string) (addr string) {
	addr = freeAddr(t)
	config := snippets(t, "proxies.md", "haproxy", "127.0.0.1:8600", dnsAddr, "127.0.0.1:8080", addr)[0]
	startProgram(t, t.TempDir(), nil, program(t, "haproxy"), "-db", "-n", "100", "-f", fileWith(t, config))
	return addr
}

func TestHAProxyReachesEachInstanceOnOneIPAndNoneThatIsDrained(t *testing.T) {
	t.Parallel()
	program(t, "haproxy")
	r := redistest.Mini(t)
	n := testbed.Join(t, r, testbed.Steady)
	var backends []backend
	for _, id := range []string{"a", "b", "c", "d"} {
		backends = append(backends, startBackend(t, n, "127.0.0.1:0", rollcall.Instance{ID: id}))
	}
	byName := n.Must(rollcall.Instance{Service: "pay", Addr: "pay.invalid:80"}) // it must not harm the others
	c := callerOf(t, startHAProxy(t, startServe(t, r.Addr).DNS))
	c.reaches("abcd")
	require.NoError(t, byName.Unregister())

	for _, b := range backends[1:] {
		b.drain(t)
	}
	c.reaches("a")
	backends[0].drain(t)
	redistest.Until(t, "the last instance gets no calls", func() bool {
		time.Sleep(50 * time.Millisecond) // bounds the load
		return strings.HasPrefix(fetch(c.url), "503")
	})
	startBackend(t, n, "127.0.0.1:0", rollcall.Instance{ID: "e"})
	callerOf(t, c.addr).reaches("e")
}

func TestHAProxyKeepsItsListWhileDNSHasNone(t *testing.T) {
	t.Parallel()
	program(t, "haproxy")
	r := redistest.Mini(t)
	startBackend(t, testbed.Join(t, r, testbed.Steady), "127.0.0.1:0", rollcall.Instance{ID: "a"})
	first := startServe(t, r.Addr)
	c := callerOf(t, startHAProxy(t, first.DNS))

	first.stop()
	require.Equal(t, dns.RcodeServerFailure, startServe(t, freeAddr(t), "--dns", first.DNS).lookUp("pay").Rcode, "it has started without Redis")
	for range 40 { // a call every 5 ms or less often, so for longer than HAProxy takes to drop a list
		c.tally()
	}
}

func TestHAProxyFollowsARollingRestartBySRV(t *testing.T) {
	t.Parallel()
	program(t, "haproxy")
	r := redistest.Mini(t)
	n, s := testbed.Join(t, r, testbed.Steady), startServe(t, r.Addr)
	start := func(id string, weight int) backend {
		return startBackend(t, n, "127.0.0.1:0", rollcall.Instance{ID: id, Weight: weight})
	}
	a, b := start("a", 100), start("b", 100)
	addr := startHAProxy(t, s.DNS)
	c := callerOf(t, addr)
	c.reaches("ab")

	replace := func(old backend, remaining string) {
		old.drain(t)
		c.reaches(remaining)
		require.NoError(t, old.server.Shutdown(t.Context()))
		require.NoError(t, old.Unregister())
	}
	replace(a, "b")
	start("c", 100)
	c.reaches("bc")
	replace(b, "c")
	start("d", 20)
	c.reaches("cd")
	redistest.Until(t, "d gets a sixth of the calls", func() bool { return c.tally()["d"] == 4 })
}

func startNginx(t *testing.T, dir, servers string) {
	config := "daemon off; pid nginx.pid; events {}\nhttp {\naccess_log off;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path " + kind + ";\n"
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config+servers+"}\n"), 0o600))
	startProgram(t, dir, nil, strings.Fields(nginxIn(t, dir))...)
}

func nginxIn(t *testing.T, dir string) string {
	return program(t, "nginx") + " -e stderr -c nginx.conf -p " + dir
}

func TestNginxFollowsADrainByA(t *testing.T) {
	t.Parallel()
	program(t, "nginx")
	r, addr := redistest.Mini(t), freeAddr(t)
	n, s := testbed.Join(t, r, testbed.Steady), startServe(t, r.Addr)
	_, port, _ := net.SplitHostPort(freeAddr(t))
	a := startBackend(t, n, "127.0.0.2:"+port, rollcall.Instance{ID: "a"})
	startBackend(t, n, "127.0.0.3:"+port, rollcall.Instance{ID: "b"})
	startNginx(t, t.TempDir(), snippets(t, "proxies.md", "nginx", "127.0.0.1:8600", s.DNS, "127.0.0.1:8080", addr, ":8000", ":"+port)[0])
	c := callerOf(t, addr)
	c.reaches("ab")
	a.drain(t)
	c.reaches("b")
}

func TestNginxFollowsAWrittenUpstream(t *testing.T) {
	t.Parallel()
	program(t, "jq")
	r, addr, dir := redistest.Mini(t), freeAddr(t), t.TempDir()
	n := testbed.Join(t, r, testbed.Steady)
	a := startBackend(t, n, "127.0.0.1:0", rollcall.Instance{ID: "a"})
	startScript(t, dir, r.Addr, snippets(t, "proxies.md", "sh", "/etc/nginx/conf.d/", "", "nginx -s", nginxIn(t, dir)+" -s")[1])
	redistest.Until(t, "the upstream is written", func() bool {
		_, err := os.Stat(filepath.Join(dir, "pay.conf"))
		return err == nil
	})
	startNginx(t, dir, "include pay.conf; server { listen "+addr+"; location / { proxy_pass http://pay; } }")
	c := callerOf(t, addr)
	startBackend(t, n, "127.0.0.1:0", rollcall.Instance{ID: "b", Weight: 20})
	redistest.Until(t, "b gets a sixth of the calls", func() bool { return c.tally()["b"] == 4 })
	a.drain(t)
	c.reaches("b")
}

func TestPrometheusFindsTargetsWhoseMetadataKeysHaveDotsAndDashes(t *testing.T) {
	t.Parallel()
	prometheus, r, addr := program(t, "prometheus"), redistest.Mini(t), freeAddr(t)
	n, tokenFile := testbed.Join(t, r, testbed.Steady), fileWith(t, readToken+"\n")
	s := startServe(t, r.Addr, "--read-token-file", tokenFile)
	a := startBackend(t, n, "127.0.0.1:0", rollcall.Instance{ID: "a", Metadata: map[string]string{
		"app.version": "1.2", "rack-id": "r\"7\n北京", "k8s.io/pod-name": "pay-0", "9 lives": "", "城市": "",
	}})
	config := snippets(t, "proxies.md", "yaml", "http://127.0.0.1:7070/", s.Console, "read.token", tokenFile)[0]
	startProgram(t, t.TempDir(), nil, prometheus, "--config.file", fileWith(t, config), "--storage.tsdb.path", "data", "--web.listen-address", addr)

	var found struct {
		Data struct {
			ActiveTargets []struct{ Labels map[string]string }
		}
	}
	redistest.Until(t, "Prometheus has a target", func() bool {
		time.Sleep(100 * time.Millisecond) // bounds the load
		return json.Unmarshal([]byte(fetch("http://"+addr+"/api/v1/targets")), &found) == nil && len(found.Data.ActiveTargets) > 0
	})
	require.Len(t, found.Data.ActiveTargets, 1)
	assert.Equal(t, map[string]string{
		"job": "pay", "instance": a.Instance().Addr, "app_version": "1.2", "rack_id": "r\"7\n北京", "k8s_io_pod_name": "pay-0",
	}, found.Data.ActiveTargets[0].Labels)
}

func TestThePythonWorker(t *testing.T) {
	t.Parallel()
	python, r, addr, dir := program(t, "python3"), redistest.Mini(t), freeAddr(t), t.TempDir()
	n, s := testbed.Join(t, r, testbed.Steady), startServe(t, r.Addr)
	_, port, _ := net.SplitHostPort(addr)
	sources := snippets(t, "other-languages.md", "python", "8000", port, "http://127.0.0.1:7070/", s.Console)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "worker.py"), []byte(sources[0]), 0o600))
	startScript(t, dir, r.Addr, snippets(t, "other-languages.md", "sh", "127.0.0.1:8000", addr)[0])

	redistest.Until(t, "it takes calls", func() bool {
		_, err := n.Pick(t.Context(), "thumbs")
		return err == nil
	})
	redistest.Until(t, "the API says so too", func() bool { // it has a view of its own
		return strings.Contains(fetch(s.Console+"api/v1/services/thumbs"), `"draining":false`)
	})
	out, err := exec.Command(python, "-c", sources[1]).CombinedOutput()
	require.NoError(t, err, string(out))
	assert.Equal(t, "quality 90\n", string(out))
	n.Set("thumbs", "quality", "75")
	redistest.Until(t, "it has the new value", func() bool { return fetch("http://"+addr) == "quality 75" })
}

// pythonWithYAML finds a Python that has PyYAML, which reads YAML 1.1. Debian's package is for /usr/bin/python3 alone.
func pythonWithYAML(t *testing.T) string {
	program(t, "python3")
	for _, python := range []string{"python3", "/usr/bin/python3"} {
		if exec.Command(python, "-c", "import yaml").Run() == nil {
			return python
		}
	}
	missing(t, "python3-yaml")
	return ""
}

func TestAYAML11LibraryReadsTheExportedText(t *testing.T) {
	t.Parallel()
	python, r := pythonWithYAML(t), redistest.Mini(t)
	want := map[string]string{}
	for i, text := range []string{
		"no", "No", "ON", "off", "y", "True", "null", "~", "=", "<<", "1:30", "190:20:30.15", "1.10", "1.0", "007", "0o7", "0x1F", "0b11", "1_000",
		"+1", "-0", ".5", "1.", "1e3", "1.0e+3", ".inf", "-.INF", ".NaN", "0.00001", "12345678901234567890", "0.1234567890123456789",
		"2030-01-31", "2030-1-3 8:00:00", "2030-01-31T08:00:00Z", "20", "-3", "0", "0.5", "0.0001", "true", "2s", "10.0.0.7:80", "!x", "北京 😀",
	} {
		want[fmt.Sprint("key", i)], want[text] = text, "as a key"
	}
	want["lines"], want["escapes"], want["empty"] = "a\n b\n", "\x1b\u0085\u2028\t", ""
	_, err := testbed.Join(t, r, testbed.Steady).Config("app").Apply(t.Context(), rollcall.Change{Set: want})
	require.NoError(t, err)

	read := exec.Command(python, "-c", `import json, sys, yaml
text = lambda v: v if isinstance(v, str) else json.dumps(v)
print(json.dumps({k if isinstance(k, str) else "not text": text(v) for k, v in yaml.safe_load(sys.stdin.buffer).items()}))`)
	exported := shell{t: t, url: r.Addr}.ok("config", "export", "app", "--format", "yaml")
	read.Stdin = strings.NewReader(exported)
	out, err := read.CombinedOutput()
	require.NoError(t, err, string(out))
	var got map[string]string
	require.NoError(t, json.Unmarshal(out, &got))
	assert.Equal(t, want, got)
	for _, plain := range []string{"20", "0.5", "true", "2s"} {
		assert.Contains(t, exported, ": "+plain+"\n", "it needs no quotes")
	}
}
