package auth

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jws"
	"go.uber.org/goleak"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/port"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	secret = "a-secret-of-exactly-32-bytes-..."
	// accepted is the code of no refusal.
	accepted port.Code = ""
)

type object = map[string]any

// ledger is a Store whose answers a test dictates. Package grants tests the real one.
type ledger struct {
	mu       sync.Mutex
	down     bool
	granted  bool
	revoked  map[string][]Revocation // by topic
	spent    map[string]bool
	spendErr error
}

func (l *ledger) Fresh(context.Context) error {
	if l.down {
		return errors.New("nats://user:password@host is down")
	}
	return nil
}

func (l *ledger) Standing(_, topic, _ string) (bool, []Revocation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.granted, l.revoked[topic]
}

func (l *ledger) Spend(_ context.Context, _, proof string) (bool, error) {
	first := !l.spent[proof]
	l.spent[proof] = true
	return first, l.spendErr
}

func (l *ledger) revoke(topic, subject string, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revoked[topic] = append(l.revoked[topic], Revocation{subject, at, time.Now()})
}

func newGate(t *testing.T, opts Options) (*Gate, *ledger) {
	t.Helper()
	l := &ledger{revoked: map[string][]Revocation{}, spent: map[string]bool{}}
	opts.Store = l
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	g, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	return g, l
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// with returns base with the changes, where nil removes a member.
func with(base, changes object) object {
	maps.Copy(base, changes)
	maps.DeleteFunc(base, func(_ string, v any) bool { return v == nil })
	return base
}

func in(d time.Duration) int64 { return time.Now().Add(d).Unix() }

func anna(changes object) object { return with(object{"sub": "anna", "exp": in(time.Hour)}, changes) }

func sign(algorithm jwa.SignatureAlgorithm, key any, header, claims object) string {
	protected := jws.NewHeaders()
	for name, value := range header {
		if err := protected.Set(name, value); err != nil {
			panic(err)
		}
	}
	return string(must(jws.Sign(must(json.Marshal(claims)), jws.WithKey(algorithm, key, jws.WithProtectedHeaders(protected)))))
}

func annasToken(changes object) string { return sign(jwa.HS256(), []byte(secret), nil, anna(changes)) }

func newECKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// request is a GET of http://bridge.test/events. header alternates names and values.
func request(header ...string) *http.Request {
	return requestTo("http://bridge.test/events", header...)
}

func requestTo(url string, header ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, url, nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	return r
}

func bearing(token string) *http.Request { return request("Authorization", "Bearer "+token) }

func wantCode(t *testing.T, err error, code port.Code, reason string) {
	t.Helper()
	refusal, _ := errors.AsType[*port.Refusal](err)
	switch {
	case code == accepted && err == nil:
	case refusal == nil || refusal.Code != code || !strings.Contains(refusal.Reason, reason):
		t.Fatalf("want %q with %q, got %#v", code, reason, err)
	case len(refusal.Reason) > 123:
		t.Errorf("the reason does not fit in a close frame: %s", refusal.Reason)
	}
}

func judge(t *testing.T, g *Gate, r *http.Request, code port.Code, reason string) bridge.Caller {
	t.Helper()
	c, err := g.Authenticate(r)
	wantCode(t, err, code, reason)
	return c
}

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}
