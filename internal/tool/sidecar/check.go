package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// A Check returns why the instance at addr should get no calls, or nil.
type Check func(ctx context.Context, addr string) error

func (c Check) run(ctx context.Context, addr string) error {
	if c == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c(ctx, addr)
}

// ParseCheck takes "tcp", an HTTP URL, or a path on the instance's own address.
func ParseCheck(text string) (Check, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	switch {
	case strings.EqualFold(text, "tcp"):
		return connects, nil
	case err != nil:
	case strings.HasPrefix(text, "/") && u.Host == "":
		return func(ctx context.Context, addr string) error {
			return answers(ctx, "http://"+addr+text)
		}, nil
	case (u.Scheme == "http" || u.Scheme == "https") && u.Host != "":
		return func(ctx context.Context, _ string) error { return answers(ctx, text) }, nil
	}
	return nil, errors.New("a check is tcp, a path such as /healthz, or a URL such as http://127.0.0.1:8080/healthz")
}

func connects(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// prober uses no proxy, and a new connection each time, as a new caller would.
var prober = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func answers(ctx context.Context, target string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	resp, err := prober.Do(req)
	if err != nil {
		return err
	}
	_ = resp.Body.Close() // the status is the answer
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("it answered %s", resp.Status)
	}
	return nil
}
