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

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	secret = "a-secret-of-exactly-32-bytes-..."
	// accepted is the code of no refusal.
	accepted refusal.Code = ""
)

type object = map[string]any

// ledger is a Store whose answers a test dictates. Package grants tests the real one.
type ledger struct {
	mu       sync.Mutex
	down     bool
	granted  bool
	lagging  bool                           // it grants everything, and has not heard of any revocation
	revoked  map[string][]access.Revocation // by topic
	spent    map[string]bool
	spendErr error
}

func (l *ledger) AwaitCurrent(context.Context) error {
	if l.down {
		return errors.New("nats://user:password@host is down")
	}
	return nil
}

func (l *ledger) Lookup(_ string, f subject.Filter) (granted []subject.Filter, _ []access.Revocation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.granted || l.lagging {
		granted = []subject.Filter{f}
	}
	if l.lagging {
		return granted, nil
	}
	return granted, l.revoked[f.Topic]
}

func (l *ledger) Current() bool { return !l.down }

func (*ledger) Revoke(context.Context, string, subject.Filter) error { return errors.ErrUnsupported }

func (*ledger) Accept(context.Context, string, int64) error { return nil }

func (l *ledger) Spend(_ context.Context, _, proof string) (bool, error) {
	first := !l.spent[proof]
	l.spent[proof] = true
	return first, l.spendErr
}

func (l *ledger) revoke(topic, subj string, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revoked[topic] = append(l.revoked[topic], access.Revocation{Filter: subject.Filter{Topic: topic, Subject: subj}, At: at, Learned: time.Now()})
}

func newGate(t *testing.T, opts Options) (*guardedGate, *ledger) {
	t.Helper()
	l := &ledger{revoked: map[string][]access.Revocation{}, spent: map[string]bool{}}
	opts.Store = l
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	g, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	topics := must(catalog.New([]catalog.Topic{{Name: "orders", Reach: catalog.Consented}, {Name: "chat", Reach: catalog.Consented}}, catalog.Limits{}))
	return &guardedGate{g, access.NewGuard(access.Options{Catalog: topics, App: g.App(), Store: l}), l}, l
}

// guardedGate is a gate joined to the access rule, as in the sidecar.
type guardedGate struct {
	*Gate
	guard  *access.Guard
	ledger *ledger
}

type stopRecorder struct{ stopped bool }

func (*stopRecorder) DropWithdrawn()       {}
func (h *stopRecorder) End(*refusal.Error) { h.stopped = true }

// Confirm asks about a caller as a recheck does.
func (g *guardedGate) Confirm(ctx context.Context, c access.Caller) (access.Caller, error) {
	return g.guard.Confirm(ctx, c)
}

// Allow reports whether a caller gets a permit. The refusal for a missing grant is not an error.
func (g *guardedGate) Allow(ctx context.Context, c access.Caller, topic, subj string) (bool, error) {
	lease, err := g.guard.Open(ctx, c, new(stopRecorder))
	if err != nil {
		return false, err
	}
	defer lease.Close()
	_, err = lease.Authorize(ctx, subject.Filter{Topic: topic, Subject: subj})
	if err != nil && strings.Contains(err.Error(), "needs a grant") {
		return false, nil
	}
	return err == nil, err
}

// Spares reports whether a caller's read goes on when a revocation of it arrives late.
func (g *guardedGate) Spares(c access.Caller, topic, subj string) bool {
	var h stopRecorder
	g.ledger.lagging = true
	lease := must(g.guard.Open(context.Background(), c, &h))
	defer lease.Close()
	permit := must(lease.Authorize(context.Background(), subject.Filter{Topic: "orders", Subject: subj}))
	g.ledger.lagging = false
	g.guard.Enforce(c.Identity, subject.Filter{Topic: topic, Subject: subj})
	return !h.stopped && !permit.Withdrawn()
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

func wantCode(t *testing.T, err error, code refusal.Code, reason string) {
	t.Helper()
	refusal, _ := errors.AsType[*refusal.Error](err)
	switch {
	case code == accepted && err == nil:
	case refusal == nil || refusal.Code != code || !strings.Contains(refusal.Reason, reason):
		t.Fatalf("want %q with %q, got %#v", code, reason, err)
	case len(refusal.Reason) > 123:
		t.Errorf("the reason does not fit in a close frame: %s", refusal.Reason)
	}
}

func judge(t *testing.T, g *guardedGate, r *http.Request, code refusal.Code, reason string) access.Caller {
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

func rolesOf(c access.Caller) []string { return c.Credential.(*access.Credential).Roles }
