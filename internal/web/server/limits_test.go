package server

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// serve answers every request with 204, until the test ends. It returns the address.
func serve(t *testing.T, secure *tls.Config) string {
	ln, err := Listen("127.0.0.1:0", "listen", secure, discard)
	if err != nil {
		t.Fatal(err)
	}
	s := New(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }), rig.Patience, discard)
	go func() { _ = s.Serve(ln) }()
	t.Cleanup(func() { s.Close() })
	return ln.Addr().String()
}

func TestAURLAndHeaderOver160KiBGet431(t *testing.T) {
	t.Parallel()
	address := serve(t, nil)
	for _, c := range []struct {
		urlKiB, cookieKiB, status int
		closes                    bool
	}{
		{0, 120, 204, false}, {0, 159, 204, false}, {39, 120, 204, true},
		{0, 160, 431, false}, {160, 0, 431, true}, {41, 120, 431, true}, {0, 200, 431, true},
	} {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		go fmt.Fprintf(conn, "GET /?%s HTTP/1.1\r\nHost: a\r\nCookie: c=%s\r\n\r\n", strings.Repeat("x", c.urlKiB<<10), strings.Repeat("x", c.cookieKiB<<10))
		res, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		if res.StatusCode != c.status || res.Close != c.closes {
			t.Errorf("%+v: got %s, and closes is %t", c, res.Status, res.Close)
		}
	}
}

func TestEveryTLSConnectionServesItsProtocolWithLargeCookies(t *testing.T) {
	t.Parallel()
	cert := rig.NewCertificate(t)
	secure, err := TLS(fileWith(t, cert.CertPEM), fileWith(t, cert.KeyPEM), discard)
	if err != nil {
		t.Fatal(err)
	}
	address := serve(t, secure)
	for _, version := range []int{1, 2} {
		for range 20 {
			transport := &http.Transport{TLSClientConfig: cert.Trust.Clone(), ForceAttemptHTTP2: version == 2}
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+address, nil)
			req.Header.Set("Cookie", "c="+strings.Repeat("x", 120<<10))
			res, err := transport.RoundTrip(req)
			if err != nil {
				t.Fatalf("HTTP/%d: %v", version, err)
			}
			res.Body.Close()
			transport.CloseIdleConnections()
			if res.StatusCode != http.StatusNoContent || res.ProtoMajor != version {
				t.Fatalf("got %s over %s, want 204 over HTTP/%d", res.Status, res.Proto, version)
			}
		}
	}
}
