package httpapi

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/query"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// allowingApp confirms every caller, and allows every read.
type allowingApp struct{}

func (allowingApp) Confirm(_ context.Context, c access.Caller) (access.Caller, error) { return c, nil }
func (allowingApp) Allow(context.Context, access.Caller, string, string) (bool, error) {
	return true, nil
}

type oneEventView struct {
	query.Rows // It is read with no query.
	closed     bool
}

func (*oneEventView) Cursor() event.Position       { return event.Position{ID: 1} }
func (*oneEventView) Complete() bool               { return true }
func (*oneEventView) JSON(yield func([]byte) bool) { yield([]byte(`"newest"`)) }
func (v *oneEventView) Close()                     { v.closed = true }

func TestAReadThatWaitsDoesNotOutliveARevocation(t *testing.T) {
	topics := []bridge.Topic{{Name: "orders", Reach: bridge.Consented}, {Name: "news", Reach: bridge.Published}}
	for name, c := range map[string]struct {
		identity, topic string
		revoked         subject.Filter
		status          int
	}{
		"another subject revoked": {"ann", "orders", subject.Filter{Topic: "orders", Subject: "43"}, 200},
		"grant revoked":           {"ann", "orders", subject.Filter{Topic: "orders"}, 403},
		"identity revoked":        {"ann", "orders", subject.Filter{}, 401},
		"anonymous":               {"", "news", subject.Filter{}, 200},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, view := rig.IdleBridge(t, bridge.Options{Topics: topics, Authorizer: allowingApp{}}), new(oneEventView)
				rt := New(b, Options{
					Authenticate: func(*http.Request) (access.Caller, error) { return access.Caller{Identity: c.identity}, nil },
				})
				rt.MountState(State{
					Keeps: func(string) error { return nil },
					Read: func(context.Context, subject.Filter) (StateView, error) {
						b.Guard().Enforce("ann", c.revoked)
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
