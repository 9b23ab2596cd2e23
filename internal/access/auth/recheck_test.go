package auth

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

// endings counts the leases that were ended.
type endings struct{ atomic.Int32 }

func (*endings) DropWithdrawn()       {}
func (e *endings) End(*refusal.Error) { e.Add(1) }

// guardWithApp joins a gate and a guard as the sidecar does. app answers the callback.
func guardWithApp(t *testing.T, concurrency int, app http.HandlerFunc) (*Gate, *access.Guard) {
	g, l := newGate(t, Options{Callback: &CallbackOptions{URL: "http://app.test/auth", Concurrency: concurrency}})
	g.callback.client.Transport = appTransport(app)
	topics := must(catalog.New([]catalog.Topic{{Name: "orders", Reach: catalog.Consented}}, catalog.Limits{}))
	return g.Gate, access.NewGuard(access.Options{Catalog: topics, App: g.App(), Store: l, MaxRechecks: g.MaxRechecks()})
}

func TestAnAppThatAlwaysSaysYesKeepsItsSockets(t *testing.T) {
	for name, c := range map[string]struct {
		sockets, subscriptions, concurrency int
		latency                             time.Duration
		cut, long                           bool
	}{
		"400 subscriptions at 50 ms":          {sockets: 1, subscriptions: 400, latency: 50 * time.Millisecond},
		"100 subscriptions at 200 ms":         {sockets: 1, subscriptions: 100, latency: 200 * time.Millisecond},
		"one request at a time":               {sockets: 2, subscriptions: 10, concurrency: 1, latency: 50 * time.Millisecond},
		"more than the default can check":     {sockets: 100, subscriptions: 19, latency: time.Second, cut: true},
		"the same with more concurrency":      {sockets: 100, subscriptions: 19, concurrency: 128, latency: time.Second},
		"100,000 checks on 1,000 sockets":     {sockets: 1000, subscriptions: 99, concurrency: 256, latency: 50 * time.Millisecond, long: true},
		"100,000 checks on 100 large sockets": {sockets: 100, subscriptions: 999, concurrency: 256, latency: 50 * time.Millisecond, long: true},
		"100,000 checks on 50,000 sockets":    {sockets: 50_000, subscriptions: 1, concurrency: 256, latency: 50 * time.Millisecond, long: true},
	} {
		t.Run(name, func(t *testing.T) {
			if c.long {
				suite.Long.Require(t)
			}
			synctest.Test(t, func(t *testing.T) {
				var slow atomic.Bool
				g, guard := guardWithApp(t, c.concurrency, func(w http.ResponseWriter, r *http.Request) {
					if slow.Load() {
						time.Sleep(c.latency)
					}
					answering(200, `{"identity":"anna","allow":true}`)(w, r)
				})
				defer time.Sleep(time.Minute) // The requests in progress end.
				var ended endings
				for range c.sockets {
					lease := must(guard.Open(t.Context(), must(g.Authenticate(withCookie())), &ended))
					defer lease.Close()
					for i := range c.subscriptions {
						must(lease.Authorize(t.Context(), subject.Filter{Topic: "orders", Subject: strconv.Itoa(i)}))
					}
				}
				slow.Store(true)
				for range 10 {
					time.Sleep(15 * time.Second)
					if _, err := g.Authenticate(withCookie()); err != nil {
						t.Errorf("the rechecks keep a new client out: %v", err)
					}
				}
				if n := ended.Load(); (n > 0) != c.cut {
					t.Errorf("%d of %d sockets were cut", n, c.sockets)
				}
			})
		})
	}
}

// openWithToken opens a lease for the app's own token "old", with a permit that only the callback gives.
func openWithToken(t *testing.T, app http.HandlerFunc) (renew func() error, permit *access.Permit, ended *endings) {
	g, guard := guardWithApp(t, 0, app)
	ended = new(endings)
	lease := must(guard.Open(t.Context(), must(g.Authenticate(bearing("old"))), ended))
	t.Cleanup(lease.Close)
	return func() error {
		return lease.Replace(context.Background(), must(g.Reauthenticate(t.Context(), lease.Caller(), "new")))
	}, must(lease.Authorize(t.Context(), subject.Filter{Topic: "orders"})), ended
}

func TestARecheckInProgressDoesNotBringBackTheOldToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var opened, oldIsVoid atomic.Bool
		asking, answer := make(chan struct{}), make(chan struct{})
		renew, permit, ended := openWithToken(t, func(w http.ResponseWriter, r *http.Request) {
			old := r.Header.Get("Authorization") == "Bearer old"
			if old && oldIsVoid.Load() {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			if old && opened.Swap(false) {
				close(asking)
				<-answer
			} else if !old && !oldIsVoid.Swap(true) {
				close(answer)
			}
			answering(200, `{"identity":"anna","allow":true}`)(w, r)
		})
		opened.Store(true)
		<-asking
		wantCode(t, renew(), accepted, "")
		if time.Sleep(3 * time.Minute); ended.Load() > 0 || permit.Withdrawn() {
			t.Errorf("ended %d times, withdrawn: %v", ended.Load(), permit.Withdrawn())
		}
	})
}

func TestRenewingDoesNotConfirmWhatTheAppCannotAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		renew, _, ended := openWithToken(t, func(w http.ResponseWriter, r *http.Request) {
			if down.Load() && strings.Contains(string(must(io.ReadAll(r.Body))), "subscribe") {
				w.WriteHeader(http.StatusBadGateway)
			}
			_, _ = io.WriteString(w, `{"identity":"anna","allow":true}`)
		})
		down.Store(true)
		for range 5 {
			time.Sleep(11 * time.Second)
			wantCode(t, renew(), accepted, "")
		}
		early := ended.Load()
		if time.Sleep(6 * time.Second); early > 0 || ended.Load() == 0 {
			t.Errorf("the lease ended %d times within 55 s, and %d times within 61 s", early, ended.Load())
		}
	})
}
