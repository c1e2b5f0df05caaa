package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/urfave/cli/v3"

	"github.com/rollcall/rollcall"
	"github.com/rollcall/rollcall/internal/limits"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/tool/access"
	"github.com/rollcall/rollcall/internal/tool/banner"
	"github.com/rollcall/rollcall/internal/tool/dnsserver"
	"github.com/rollcall/rollcall/internal/tool/gate"
	"github.com/rollcall/rollcall/rollcallui"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "run the console, the HTTP API, Prometheus discovery and DNS",
		Description: "Off loopback it needs a token, in ROLLCALL_READ_TOKEN, ROLLCALL_WRITE_TOKEN or a file, or --access.\n\n" + examples(
			"rollcall serve --embedded",
			"rollcall -n prod serve --dns 127.0.0.1:8600",
			"rollcall -n prod serve --listen :7070 --write-token-file /etc/rollcall/write --tls-cert cert.pem --tls-key key.pem"),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Value: "127.0.0.1:7070", Usage: "`ADDR` of the console and the API"},
			&cli.StringFlag{Name: "dns", Usage: "also answer for NAME.rollcall. at `ADDR`, over UDP and TCP, to anyone who can reach it"},
			&cli.BoolFlag{Name: "embedded", Usage: "also run an in-memory Redis at the address of --redis, for development"},
			&cli.StringFlag{Name: "read-token-file", TakesFile: true, Usage: "`FILE` with the token to read"},
			&cli.StringFlag{Name: "write-token-file", TakesFile: true, Usage: "`FILE` with the token to read and write"},
			&cli.StringFlag{Name: "access", TakesFile: true, Usage: "YAML `FILE` of personal tokens and what each team may write, in place of the write token"},
			&cli.StringFlag{Name: "session-key-file", TakesFile: true, Usage: "`FILE` with a secret that lets sign-ins under --access last through a restart, and across servers"},
			&cli.StringFlag{Name: "tls-cert", TakesFile: true, Usage: "serve HTTPS with the certificate in this PEM `FILE`"},
			&cli.StringFlag{Name: "tls-key", TakesFile: true, Usage: "PEM `FILE` of its private key, if that is not in the same file"},
			&cli.StringSliceFlag{Name: "allow-host", Usage: "on loopback, also answer a proxy that asks for the host `NAME`"},
			&cli.StringFlag{Name: "user-header", Usage: "take the user's name for the history from this `HEADER`, which a proxy sets"},
			keepConfigsFlag(),
		},
		Action: serve,
	}
}

func serve(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return misuse(cmd, "usage: %s", cmd.FullName())
	}
	if cmd.IsSet(keyFileFlag) {
		return misuse(cmd, "serve holds no private key, so it takes no --%s", keyFileFlag)
	}
	f := &frontend{log: slog.New(slog.NewTextHandler(cmd.Root().ErrWriter, nil))}
	defer f.close()
	if err := f.listen(cmd); err != nil {
		return err
	}
	if cmd.Bool("embedded") {
		stop, err := embedRedis(cmd)
		if err != nil {
			return err
		}
		defer stop()
	}
	client, host, disconnect, err := openAt(cmd, rollcall.Options{Logger: f.log})
	if err != nil {
		return err
	}
	defer disconnect()

	// An outage is when the console is wanted most. A wrong password would never mend.
	asking, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	switch err := client.Refresh(asking); {
	case ctx.Err() != nil:
		return nil
	case store.Unavailable(err):
		f.log.Warn("starting without Redis", "error", unusable(host, err))
	case err != nil:
		return unusable(host, err)
	}
	stopKeeping, err := keepConfigs(ctx, cmd, f.log)
	if err != nil {
		return err
	}
	defer stopKeeping()
	if err := f.announce(cmd, host); err != nil {
		return err
	}
	return f.run(ctx, client)
}

// A frontend is what rollcall serve listens with.
type frontend struct {
	log         *slog.Logger
	gate        *gate.Gate
	access      *access.File     // nil without --access
	certificate *tls.Certificate // nil without TLS
	web         net.Listener
	dns         *dnsserver.Server // nil without --dns
}

// listen opens no port until it has found the flags safe.
func (f *frontend) listen(cmd *cli.Command) error {
	webAddr, err := listenAddr(cmd, "listen")
	if err != nil {
		return err
	}
	if f.access, err = accessFile(cmd); err != nil {
		return err
	}
	if f.gate, err = gateOf(cmd, webAddr, f.access); err != nil {
		return err
	}
	if f.certificate, err = serverCertificate(cmd); err != nil {
		return err
	}
	if cmd.IsSet("dns") {
		dnsAddr, err := listenAddr(cmd, "dns")
		if err != nil {
			return err
		}
		if f.dns, err = dnsserver.Listen(dnsAddr.String()); err != nil {
			return fmt.Errorf("--dns: %w", err)
		}
	}
	if f.web, err = net.Listen("tcp", webAddr.String()); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if !webAddr.IP.IsLoopback() && f.certificate == nil {
		f.log.Warn("tokens cross the network in the clear; give --tls-cert, unless a proxy in front speaks TLS")
	}
	return nil
}

func (f *frontend) close() {
	if f.dns != nil {
		f.dns.Close()
	}
	if f.web != nil {
		_ = f.web.Close() // after run it is closed already
	}
}

// announce tells the addresses, since a port of 0 is chosen by the system.
func (f *frontend) announce(cmd *cli.Command, redisHost string) error {
	scheme := "http"
	if f.certificate != nil {
		scheme = "https"
	}
	rows := [][]string{{"console", scheme + "://" + f.web.Addr().String() + "/"}, {"redis", redisHost}, {"namespace", cmd.String("namespace")}}
	if f.dns != nil {
		rows = append(rows, []string{"dns", f.dns.Addr().String()})
	}
	fields := map[string]string{}
	for _, row := range rows {
		fields[row[0]] = row[1]
	}
	return newSession(cmd, nil).show(fields, rows...)
}

// run returns when ctx ends, or when either of HTTP and DNS fails.
func (f *frontend) run(ctx context.Context, client *rollcall.Client) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var background sync.WaitGroup
	var dnsErr error
	if f.dns != nil {
		background.Go(func() {
			defer stop()
			dnsErr = f.dns.Serve(ctx, client)
		})
	}
	if f.access != nil {
		background.Go(func() { f.access.Follow(ctx, f.log) })
	}
	console := rollcallui.New(client, rollcallui.Options{Authorize: gate.Authorize, MayWrite: f.gate.MayWrite()})
	top := banner.Banner{HasSignIn: f.gate.HasTokens()}
	webErr := f.gate.Serve(ctx, f.web, f.certificate, top.Wrap(console), f.log)
	stop()
	background.Wait()
	return errors.Join(webErr, dnsErr)
}

// listenAddr resolves a flag once, so that the address judged is the one listened on.
func listenAddr(cmd *cli.Command, flag string) (*net.TCPAddr, error) {
	text := strings.TrimSpace(cmd.String(flag))
	if _, port, _ := net.SplitHostPort(text); port == "" || strings.Contains(text, "/") {
		return nil, misuse(cmd, "--%s %s: write HOST:PORT, or :PORT for every interface", flag, limits.Quote(text))
	}
	addr, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return nil, misuse(cmd, "--%s: %v", flag, err)
	}
	return addr, nil
}

func gateOf(cmd *cli.Command, addr *net.TCPAddr, users *access.File) (_ *gate.Gate, err error) {
	opts := gate.Options{
		Namespace: cmd.String("namespace"), Listen: addr.AddrPort().Addr().Unmap(),
		Hosts: cmd.StringSlice("allow-host"), UserHeader: cmd.String("user-header"), Access: users,
	}
	if opts.ReadToken, err = token(cmd, "read-token-file", "ROLLCALL_READ_TOKEN"); err != nil {
		return nil, err
	}
	if opts.WriteToken, err = token(cmd, "write-token-file", "ROLLCALL_WRITE_TOKEN"); err != nil {
		return nil, err
	}
	if opts.SessionKey, err = token(cmd, "session-key-file", "ROLLCALL_SESSION_KEY"); err != nil {
		return nil, err
	}
	g, err := gate.New(opts)
	switch {
	case errors.Is(err, gate.ErrNoToken):
		return nil, misuse(cmd, "%s is open to the network, so it needs a token: set ROLLCALL_READ_TOKEN or ROLLCALL_WRITE_TOKEN, or give --access", addr)
	case err != nil:
		return nil, misuse(cmd, "%v", err)
	}
	return g, nil
}

// token refuses one that is given but empty, which would let everyone in on loopback.
func token(cmd *cli.Command, fileFlag, variable string) (_ string, err error) {
	source := variable
	text, given := os.LookupEnv(variable)
	if cmd.IsSet(fileFlag) {
		source, given = "--"+fileFlag, true
		if text, err = newSession(cmd, nil).readText(cmd.String(fileFlag), 1); err != nil {
			return "", fmt.Errorf("%s: %w", source, err)
		}
	}
	if text = strings.TrimSpace(text); given && text == "" {
		return "", misuse(cmd, "the token in %s is empty", source)
	}
	return text, nil
}

// serverCertificate returns nil if neither flag is given.
func serverCertificate(cmd *cli.Command) (*tls.Certificate, error) {
	certPath, keyPath := cmd.String("tls-cert"), cmd.String("tls-key")
	switch {
	case !cmd.IsSet("tls-cert") && !cmd.IsSet("tls-key"):
		return nil, nil
	case certPath == "":
		return nil, misuse(cmd, "TLS needs a certificate in --tls-cert")
	}
	pair, err := tls.LoadX509KeyPair(certPath, cmp.Or(keyPath, certPath))
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &pair, nil
}
