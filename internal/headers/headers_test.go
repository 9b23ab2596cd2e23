package headers

import (
	"bufio"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// serve starts a server whose handler waits for a value from proceed, unless the path is
// /quick. It returns a function that sends a request with a header of about size bytes.
func serve(t *testing.T, proceed chan struct{}) func(path string, size int) <-chan string {
	server := NewServer(func() *http.Server {
		return &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/stream" {
				Release(r)
			}
			if r.URL.Path != "/quick" {
				<-proceed
			}
		})}
	}, func(refusal.Code) {})
	ln := &handOver{conns: make(chan net.Conn), closed: make(chan struct{})}
	go func() { _ = server.Serve(ln) }()
	t.Cleanup(func() {
		close(proceed)
		_ = server.Shutdown(context.Background())
		time.Sleep(time.Minute)
		if held := len(server.large) + len(server.huge); held != 0 {
			t.Errorf("%d places were not given back", held)
		}
	})
	return func(path string, size int) <-chan string {
		client, accepted := net.Pipe()
		ln.give(accepted)
		go func() {
			_, _ = io.WriteString(client, "GET "+path+" HTTP/1.1\r\nHost: a\r\nCookie: "+strings.Repeat("x", size)+"\r\n\r\n")
		}()
		answer := make(chan string, 1)
		go func() {
			defer client.Close()
			defer close(answer)
			if res, err := http.ReadResponse(bufio.NewReader(client), nil); err == nil {
				defer res.Body.Close()
				body, _ := io.ReadAll(res.Body)
				answer <- res.Status + string(body)
			}
		}()
		synctest.Wait()
		return answer
	}
}

func want(t *testing.T, answer <-chan string, parts ...string) {
	t.Helper()
	got := <-answer
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("the answer %q lacks %q", got, part)
		}
	}
}

func TestALargeHeaderWaitsForAPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		send := serve(t, proceed)
		for range maxLarge {
			send("/slow", 2*ordinaryBytes)
		}
		want(t, send("/quick", 8<<10), "200")
		want(t, send("/quick", 120<<10), "503", "limit of 64 requests")
		waiting := send("/quick", 120<<10)
		time.Sleep(patience - time.Second)
		proceed <- struct{}{}
		want(t, waiting, "200")
	})
}

func TestAHugeHeaderIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send := serve(t, make(chan struct{}))
		for range maxHuge {
			send("/stream", 2*largeBytes) // which gives its place back
		}
		want(t, send("/quick", 1_000_000), "200")
		for range maxHuge {
			send("/slow", 2*largeBytes)
		}
		began := time.Now()
		want(t, send("/quick", 2*largeBytes), "503", "limit of 16 requests")
		want(t, send("/quick", 120<<10), "200")
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the answers took %v", waited)
		}
	})
}
