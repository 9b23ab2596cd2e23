package httpapi

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
)

// allowingApp confirms every caller, and allows every read.
type allowingApp struct{}

func (allowingApp) Confirm(_ context.Context, c access.Caller) (access.Caller, error) { return c, nil }
func (allowingApp) Allow(context.Context, access.Caller, port.Filter) (bool, error)   { return true, nil }

type oneEventView struct{ closed bool }

func (*oneEventView) Cursor() port.Position          { return port.Position{ID: 1} }
func (*oneEventView) Complete() bool                 { return true }
func (*oneEventView) Events(yield func(string) bool) { yield(`"newest"`) }
func (v *oneEventView) Close()                       { v.closed = true }

func TestAReadThatWaitsDoesNotOutliveARevocation(t *testing.T) {
	topics, err := catalog.New([]catalog.Topic{{Name: "orders", Reach: catalog.Consented}, {Name: "news", Reach: catalog.Published}}, catalog.Limits{})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		identity, topic string
		revoked         port.Filter
		status          int
	}{
		"another subject revoked": {"ann", "orders", port.Filter{Topic: "orders", Subject: "43"}, 200},
		"grant revoked":           {"ann", "orders", port.Filter{Topic: "orders"}, 403},
		"identity revoked":        {"ann", "orders", port.Filter{}, 401},
		"anonymous":               {"", "news", port.Filter{}, 200},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				guard, view := access.NewGuard(access.Options{Catalog: topics, App: allowingApp{}}), new(oneEventView)
				rt := New(session.NewHub(session.Options{Catalog: topics, Guard: guard}), Options{
					Authenticate: func(*http.Request) (access.Caller, error) { return access.Caller{Identity: c.identity}, nil },
				})
				rt.MountState(State{
					Keeps: func(string) error { return nil },
					Read: func(context.Context, port.Filter) (StateView, error) {
						guard.Enforce("ann", c.revoked)
						time.Sleep(time.Second)
						return view, nil
					},
				})
				w := routerCall(rt, "GET", "/state/"+c.topic+"/42")
				if w.Code != c.status || strings.Contains(w.Body.String(), "newest") != (c.status == 200) || !view.closed {
					t.Errorf("got %d %s, closed %v; want %d", w.Code, w.Body, view.closed, c.status)
				}
			})
		})
	}
}
