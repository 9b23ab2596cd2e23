package ws_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/ws"
)

// panicking is an authorizer that panics in the method that the caller's identity names.
type panicking struct{}

func panicIf(yes bool) {
	if yes {
		panic("a fault of the embedding program")
	}
}

func (panicking) Confirm(_ context.Context, c bridge.Caller) (bridge.Caller, error) {
	panicIf(c.Identity == "Confirm")
	return c, nil
}

func (panicking) Allow(_ context.Context, c bridge.Caller, _, _ string) (bool, error) {
	panicIf(c.Identity == "Allow")
	return true, nil
}

func TestAPanicInTheProgramsFunctionsEndsOnlyThatSocket(t *testing.T) {
	f := start(t, options{bridge: bridge.Options{Authorizer: panicking{}}, ws: ws.Options{
		CheckOrigin: func(r *http.Request) bool {
			panicIf(r.Header.Get("Who") == "CheckOrigin")
			return true
		},
		Authenticate: func(r *http.Request) (bridge.Caller, error) {
			panicIf(r.Header.Get("Who") == "Authenticate")
			return bridge.Caller{Identity: r.Header.Get("Who")}, nil
		},
		Reauthenticate: func(context.Context, bridge.Caller, string) (bridge.Caller, error) { panic("a fault") },
	}})
	for _, who := range []string{"CheckOrigin", "Authenticate", "Confirm", "Allow"} {
		f.Dial("topic=shops", "Who", who).ExpectClose(1013, "try again")
	}
	s := f.DialKiosk("", "Who", "anna")
	s.Expect("welcome")
	s.Send(`{"command":"authenticate","token":"new"}`)
	f.expectDisconnect(s, "unavailable", true, 1013)

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	ok(t, f.handler.Shutdown(ctx))
}

func TestKioskIsNotInvitedBackWithAnExpiredHeader(t *testing.T) {
	f := start(t, options{ws: ws.Options{Authenticate: func(*http.Request) (bridge.Caller, error) { return bridge.Caller{}, bridge.ErrExpired }}})
	for _, header := range []string{"Bearer old", "DPoP old"} {
		f.expectDisconnect(f.DialKiosk("", "Authorization", header), "unauthorized", false, 4401, "expired")
		f.Dial("topic=orders", "Authorization", header).ExpectClose(4408)
	}
	// A page sends its token as a subprotocol, and the browser may add the site's own login.
	f.expectDisconnect(f.DialKiosk("", "Sec-WebSocket-Protocol", "bearer.old", "Authorization", "Basic eDp5"), "token_expired", true, 4408)
}

// Without Reauthenticate, a client checks a new credential by reconnecting and comparing who.
func TestWelcomeSaysWhoWithoutReauthenticate(t *testing.T) {
	f := start(t, options{})
	welcome := func(who string) string { return f.DialKiosk("renew=1", "Who", who).Expect("welcome").Raw }
	ann, again, bob, nobody := welcome("ann"), welcome("ann"), welcome("bob"), welcome("")
	if ann != again || ann == bob || !strings.Contains(ann, `"who":`) || strings.Contains(nobody, `"who":`) || strings.Contains(ann, `"renew"`) {
		t.Errorf("ann got %s and %s, bob %s, and an anonymous client %s", ann, again, bob, nobody)
	}
}
