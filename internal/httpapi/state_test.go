package httpapi

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/port"
)

type admittingHub struct {
	countingHub
	refusal error
}

func (h *admittingHub) Admit(_ context.Context, _ port.Caller, _, subject string) (string, error) {
	return subject, h.refusal
}

type oneEventView struct{ closed bool }

func (*oneEventView) Cursor() port.Position          { return port.Position{ID: 1} }
func (*oneEventView) Complete() bool                 { return true }
func (*oneEventView) Events(yield func(string) bool) { yield(`"newest"`) }
func (v *oneEventView) Close()                       { v.closed = true }

func TestAReadThatWaitsDoesNotOutliveARevocation(t *testing.T) {
	for name, c := range map[string]struct {
		identity          string
		grant, credential error
		status            int
	}{
		"nothing revoked":  {"ann", nil, nil, 200},
		"grant revoked":    {"ann", port.Refuse(port.Forbidden, "no grant"), nil, 403},
		"identity revoked": {"ann", nil, port.Refuse(port.Revoked, "revoked"), 401},
		"anonymous":        {"", nil, port.Refuse(port.Unauthorized, "no credential"), 200},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				hub, view := new(admittingHub), new(oneEventView)
				var credential error
				rt := New(hub, Options{})
				rt.MountState(Access{
					Authenticate: func(*http.Request) (bridge.Caller, error) { return bridge.Caller{Identity: c.identity}, nil },
				}, State{
					Keeps: func(string) error { return nil },
					Read: func(context.Context, string, string) (StateView, error) {
						hub.refusal, credential = c.grant, c.credential
						time.Sleep(time.Second)
						return view, nil
					},
					Confirm: func(_ context.Context, c bridge.Caller) (bridge.Caller, error) { return c, credential },
				})
				w := routerCall(rt, "GET", "/state/orders/42")
				if w.Code != c.status || strings.Contains(w.Body.String(), "newest") != (c.status == 200) || !view.closed {
					t.Errorf("got %d %s, closed %v; want %d", w.Code, w.Body, view.closed, c.status)
				}
			})
		})
	}
}
