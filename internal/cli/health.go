package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/jetbridge/jetbridge/config"
)

type healthCmd struct{ settingsFlag }

func (*healthCmd) Help() string {
	return `Exits 0 if /readyz answers 200, at the listen, base_path and tls of the settings. It is the health check of an image with no shell.

Example:

	jetbridge health --config jetbridge.yaml`
}

func (c *healthCmd) Run(ctx context.Context, p Process) error {
	cfg, err := c.load()
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, readyURL(cfg), nil)
	if err != nil {
		return err
	}
	// The certificate names the public host, not this address, and the request
	// carries nothing secret. This transport ignores HTTP_PROXY.
	// The timeout ends before the 5 s of the Dockerfile's HEALTHCHECK.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	res, err := (&http.Client{Transport: transport, Timeout: 4 * time.Second}).Do(req)
	if err != nil {
		return fmt.Errorf("no bridge answers: %w; start it, or name its settings with --config", err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		var problem struct{ Detail string }
		_ = json.NewDecoder(io.LimitReader(res.Body, 4096)).Decode(&problem) // the status is enough if there is no detail
		return fmt.Errorf("not ready: %s answers %d: %s", req.URL, res.StatusCode, cmp.Or(problem.Detail, http.StatusText(res.StatusCode)))
	}
	return p.println("ready")
}

func readyURL(cfg *config.Config) string {
	host, port, _ := net.SplitHostPort(cfg.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	u := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port), Path: cfg.BasePath + "/readyz"}
	if cfg.TLS.CertFile != "" {
		u.Scheme = "https"
	}
	return u.String()
}
