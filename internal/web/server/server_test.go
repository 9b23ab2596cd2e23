package server

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

var discard = slog.New(slog.DiscardHandler)

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// pipeListener hands a server in-memory connections, whose deadlines follow synctest's clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// request serves a router with one route, and sends it the start of a request.
func request(t *testing.T, start string, h httpapi.HandlerFunc) net.Conn {
	router := httpapi.New(nil, httpapi.Options{WriteTimeout: 30 * time.Second})
	router.Open("POST /x", h)
	server, ln := New(router, 30*time.Second, discard), make(pipeListener)
	go func() { _ = server.Serve(ln) }()
	client, accepted := net.Pipe()
	ln <- accepted
	t.Cleanup(func() {
		client.Close()
		server.Close()
		time.Sleep(time.Minute) // for the trickle and the server's lingering close
	})
	if _, err := io.WriteString(client, start); err != nil {
		t.Fatal(err)
	}
	return client
}

func TestATricklingRequestIsCutOff(t *testing.T) {
	for start, limit := range map[string]time.Duration{
		"POST /x HTTP/1.1\r\nHost: a\r\nX-Slow: ":                     10 * time.Second,
		"POST /x HTTP/1.1\r\nHost: a\r\nContent-Length: 9999\r\n\r\n": 30 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			conn := request(t, start, func(_ http.ResponseWriter, r *http.Request) error {
				_, _ = io.ReadAll(r.Body)
				return nil
			})
			go func() {
				for _, err := io.WriteString(conn, "x"); err == nil; _, err = io.WriteString(conn, "x") {
					time.Sleep(time.Second)
				}
			}()
			_ = conn.SetReadDeadline(began.Add(time.Hour))
			_, _ = io.ReadAll(conn)
			if took := time.Since(began); took < limit || took > limit+time.Second {
				t.Errorf("%q lasted %v, want %v", start, took, limit)
			}
		})
	}
}

func TestALargeAnswerLastsAsLongAsItIsRead(t *testing.T) {
	const size = 4 << 20
	for pause, whole := range map[time.Duration]bool{29 * time.Second: true, 31 * time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			conn := request(t, "POST /x HTTP/1.0\r\n\r\n", func(w http.ResponseWriter, _ *http.Request) error {
				_, _ = w.Write(make([]byte, size))
				return nil
			})
			var got int64
			for err := error(nil); err == nil; time.Sleep(pause) {
				var n int64
				n, err = io.CopyN(io.Discard, conn, 128<<10)
				got += n
			}
			if (got > size) != whole {
				t.Errorf("with pauses of %v, %d bytes of %d arrived", pause, got, size)
			}
		})
	}
}

func TestARenewedCertificateIsServedWithoutARestart(t *testing.T) {
	old, renewed := rig.NewCertificate(t), rig.NewCertificate(t)
	certFile, keyFile := fileWith(t, old.CertPEM), fileWith(t, old.KeyPEM)
	synctest.Test(t, func(t *testing.T) {
		secure, err := TLS(certFile, keyFile, discard)
		if err != nil {
			t.Fatal(err)
		}
		servedAfterWriting := func(path, content string) []byte {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(reloadInterval)
			cert, err := secure.GetCertificate(nil)
			if err != nil {
				t.Fatal(err)
			}
			return cert.Certificate[0]
		}
		first := servedAfterWriting(certFile, old.CertPEM)
		if !bytes.Equal(servedAfterWriting(certFile, renewed.CertPEM), first) {
			t.Error("a certificate is served before its key has arrived")
		}
		if bytes.Equal(servedAfterWriting(keyFile, renewed.KeyPEM), first) {
			t.Error("the old certificate is still served")
		}
	})
}
