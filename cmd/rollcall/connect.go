package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
)

func connectionFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name: "redis", Value: "redis://127.0.0.1:6379", Sources: cli.EnvVars("ROLLCALL_REDIS"),
			Usage: "`URL` of Redis: redis://USER:PASSWORD@HOST:PORT/DB, rediss:// for TLS, ?master_name=NAME for Sentinel",
		},
		&cli.BoolFlag{Name: "cluster", Sources: cli.EnvVars("ROLLCALL_CLUSTER"), Usage: "the URL is a node of a Redis Cluster"},
		&cli.StringFlag{Name: "cacert", Sources: cli.EnvVars("ROLLCALL_CACERT"), TakesFile: true, Usage: "PEM `FILE` of the certificates to trust for TLS"},
		&cli.StringFlag{Name: "namespace", Aliases: []string{"n"}, Value: "default", Sources: cli.EnvVars("ROLLCALL_NAMESPACE"), Usage: "`NAME` of the namespace"},
	}
}

const connectTimeout = 3 * time.Second

func connect(ctx context.Context, cmd *cli.Command) (client *rollcall.Client, disconnect func(), err error) {
	rdb, host, err := newRedis(cmd)
	if err != nil {
		return nil, nil, err
	}
	if cmd.String("namespace") == "" { // as from an unset shell variable
		return nil, nil, errors.Join(misuse(cmd, "the namespace is empty"), rdb.Close())
	}
	logger := slog.New(slog.NewTextHandler(cmd.Root().ErrWriter, nil))
	client, err = rollcall.New(rdb, rollcall.Options{Namespace: cmd.String("namespace"), Logger: logger})
	if err != nil {
		return nil, nil, errors.Join(err, rdb.Close())
	}
	disconnect = func() { _, _ = client.Close(), rdb.Close() } // every write has reported its own outcome

	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err = client.Refresh(ctx); err == nil { // with nothing followed, it only asks Redis for an answer
		return client, disconnect, nil
	}
	disconnect()
	cause := strings.TrimPrefix(err.Error(), "rollcall: refresh: ")
	if _, moved := redis.IsMovedError(err); moved {
		cause = "it is a node of a Redis Cluster; add --cluster"
	} else if errors.Is(err, context.DeadlineExceeded) {
		cause = fmt.Sprintf("no answer in %v", connectTimeout)
	}
	return nil, nil, fmt.Errorf("cannot use Redis at %s: %s", host, cause)
}

// errURL does not quote the URL or a parser's error: either may hold the password.
var errURL = errors.New("the Redis URL is malformed or has an unknown option; write redis://USER:PASSWORD@HOST:PORT/DB, " +
	"with special characters in the password percent-encoded")

// newRedis does no I/O. The host is safe to print.
func newRedis(cmd *cli.Command) (_ redis.UniversalClient, host string, _ error) {
	text := strings.TrimSpace(cmd.String("redis"))
	if text != "" && !strings.Contains(text, "://") {
		text = "redis://" + text
	}
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "#") {
		return nil, "", errURL
	}
	trust, err := trustedRoots(cmd.String("cacert"), u.Scheme)
	if err != nil {
		return nil, "", err
	}
	switch {
	case u.Query().Has("master_name"):
		if opts, err := redis.ParseFailoverURL(text); err == nil {
			if !u.Query().Has("password") { // go-redis gives the URL's credentials to the sentinels only
				opts.Username, opts.Password = opts.SentinelUsername, opts.SentinelPassword
			}
			trust(opts.TLSConfig)
			return redis.NewFailoverClient(opts), u.Host, nil
		}
	case cmd.Bool("cluster"):
		if opts, err := redis.ParseClusterURL(text); err == nil {
			trust(opts.TLSConfig)
			return redis.NewClusterClient(opts), u.Host, nil
		}
	default:
		if opts, err := redis.ParseURL(text); err == nil {
			trust(opts.TLSConfig)
			return redis.NewClient(opts), opts.Addr, nil
		}
	}
	return nil, "", errURL
}

// trustedRoots returns what puts the certificates in path, if any, into a TLS config.
func trustedRoots(path, scheme string) (func(*tls.Config), error) {
	if path == "" {
		return func(*tls.Config) {}, nil
	}
	if scheme != "rediss" {
		return nil, errors.New("--cacert needs a rediss:// URL")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return func(config *tls.Config) { config.RootCAs = roots }, nil
}
