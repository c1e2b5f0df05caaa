package main

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rollcall/rollcall/internal/test/redistest"
	"github.com/rollcall/rollcall/internal/test/testbed"
)

func works(t *testing.T, url string, flags ...string) {
	t.Helper()
	sh := shell{t: t, url: url}
	sh.ok(append(flags, "config", "set", "app", "a=1")...)
	assert.Equal(t, "1\n", sh.ok(append(flags, "config", "get", "app", "a")...))
}

func TestThePasswordVariableIsTakenAsItIs(t *testing.T) {
	const password = "a#b/c?d%e @:"
	t.Setenv("ROLLCALL_PASSWORD", password)
	s, other := redistest.Mini(t), redistest.Mini(t)
	s.Mini.RequireAuth(password)
	s.Mini.RequireUserAuth("ops", password)
	works(t, s.Addr)
	works(t, "redis://ops@"+s.Addr+"/2")
	works(t, s.Addr, "--cluster")

	other.Mini.RequireAuth("own")
	works(t, "redis://:own@"+other.Addr)
	r := shell{t: t, url: other.Addr}.fails(exitFailure, "WRONGPASS", "services")
	assert.NotContains(t, r.stderr, "a#b")
}

func TestAClientCertificate(t *testing.T) {
	t.Parallel()
	s, addr, cert := redistest.RealTLS(t)
	own := redistest.NewCertificate(t, "operator")
	s.Do("CONFIG", "SET", "tls-ca-cert-file", own.File)
	s.Do("CONFIG", "SET", "tls-auth-clients", "yes")
	url := "rediss://" + addr
	sh := shell{t: t, url: url}
	sh.fails(exitFailure, "cannot use Redis at "+addr, "services", "--cacert", cert.File)
	works(t, url, "--cacert", cert.File, "--cert", own.File)

	both, err := os.ReadFile(own.File)
	require.NoError(t, err)
	public := filepath.Join(t.TempDir(), "public.pem")
	require.NoError(t, os.WriteFile(public, both[:strings.Index(string(both), "-----BEGIN PRIVATE")], 0o600))
	works(t, url, "--cacert", cert.File, "--cert", public, "--key", own.File)
	sh.fails(exitFailure, "--cert and --key", "services", "--cert", public)
	sh.fails(exitUsage, "needs --cert", "services", "--key", own.File)
	shell{t: t, url: s.Addr}.fails(exitFailure, "needs a rediss:// URL", "services", "--cert", own.File)
}

func serveTLS(t *testing.T, cert redistest.Certificate) *miniredis.Miniredis {
	m, err := miniredis.RunTLS(&tls.Config{Certificates: []tls.Certificate{cert.Certificate}})
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m
}

// pointTo makes seed answer as a sentinel, and as a Cluster's node, whose master is at addr.
func pointTo(seed *miniredis.Miniredis, addr string) {
	host, port, _ := net.SplitHostPort(addr)
	number, _ := strconv.Atoi(port)
	seed.Server().SetPreHook(func(c *server.Peer, command string, args ...string) bool {
		switch {
		case command == "SENTINEL" && strings.EqualFold(args[0], "get-master-addr-by-name"):
			c.WriteStrings([]string{host, port})
		case command == "SENTINEL":
			c.WriteLen(0)
		case command == "CLUSTER":
			c.WriteRaw("*1\r\n*3\r\n:0\r\n:16383\r\n*2\r\n")
			c.WriteBulk(host)
			c.WriteInt(number)
		default:
			return false
		}
		return true
	})
}

func TestEachServerIsVerifiedByItsOwnName(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	shared, own, stranger := redistest.NewCertificate(t, "localhost"), redistest.NewCertificate(t), redistest.NewCertificate(t, "elsewhere.test")
	var bundle []byte
	for _, cert := range []redistest.Certificate{shared, own, stranger} {
		text, err := os.ReadFile(cert.File)
		require.NoError(t, err)
		bundle = append(bundle, text...)
	}
	roots := filepath.Join(t.TempDir(), "roots.pem")
	require.NoError(t, os.WriteFile(roots, bundle, 0o600))

	for query, flag := range map[string]string{"?master_name=main": "--cluster=false", "": "--cluster"} {
		seed := serveTLS(t, shared)
		url := "rediss://localhost:" + seed.Port() + query
		for _, cert := range []redistest.Certificate{own, shared} {
			master := serveTLS(t, cert)
			pointTo(seed, master.Addr())
			works(t, url, "--cacert", roots, flag)
			assert.NotEmpty(t, master.Keys())
		}
		master := serveTLS(t, stranger)
		pointTo(seed, master.Addr())
		shell{t: t, url: url}.fails(exitFailure, "cannot use Redis", "config", "set", "app", "a=1", "--cacert", roots, flag)
		assert.Zero(t, master.CommandCount())
	}
}

func TestAnUnusableRedisIsOneLineWithoutThePassword(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	s, closed := redistest.Mini(t), redistest.Listen(t)
	require.NoError(t, closed.Close())
	s.Mini.RequireAuth("another")
	silent := redistest.NewProxy(t, s.Addr)
	silent.BlackHole(redistest.Everything)
	for url, cause := range map[string]string{
		"redis://:hunter2@" + closed.Addr().String(): "cannot use Redis at " + closed.Addr().String(),
		"redis://:hunter2@" + silent.Addr:            "no answer in 3s",
		"redis://:hunter2@" + s.Addr:                 "WRONGPASS",
		"redis://:1/hunter2@" + s.Addr:               "percent-encoded",
		"redis://:1#hunter2@" + s.Addr:               "percent-encoded",
		"redis://:hunter2%@" + s.Addr:                "percent-encoded",
		"":                                           "malformed",
	} {
		r := shell{t: t, url: url}.fails(exitFailure, cause, "services")
		assert.Equal(t, 1, strings.Count(r.stderr, "\n"), r.stderr)
		assert.NotContains(t, r.stderr, "hunter2")
	}
}

func TestEveryKindOfRedis(t *testing.T) {
	testbed.Slow(t)
	t.Parallel()
	t.Run("password and DB", func(t *testing.T) {
		s := redistest.Mini(t)
		s.Mini.RequireAuth("p@ss")
		works(t, " :p%40ss@"+s.Addr+"/3\r\n")
		assert.NotEmpty(t, s.Mini.DB(3).Keys())
	})
	t.Run("TLS", func(t *testing.T) {
		_, addr, cert := redistest.RealTLS(t)
		works(t, "rediss://"+addr, "--cacert", cert.File)
	})
	t.Run("Sentinel", func(t *testing.T) {
		s := redistest.StartSentinel(t)
		s.Do("SENTINEL", "SET", redistest.MasterName, "auth-pass", "pw")
		s.Master.Do("CONFIG", "SET", "requirepass", "pw")
		works(t, "redis://:pw@"+s.Addr+"?master_name="+redistest.MasterName)
		works(t, "redis://"+s.Addr+"?password=pw&master_name="+redistest.MasterName)
		works(t, "redis://:pw@"+s.Addr+"?route_randomly=true&route_by_latency=true&master_name="+redistest.MasterName)
	})
	t.Run("Cluster", func(t *testing.T) {
		c := redistest.StartCluster(t)
		url := "redis://" + c.Masters[(c.Shard("default")+1)%3].Addr
		works(t, url, "--cluster")
		shell{t: t, url: url}.fails(exitFailure, "add --cluster", "services")
	})
}
