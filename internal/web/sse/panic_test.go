package sse

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
)

// A response, unlike a socket, stays net/http's, which logs the panic and closes the connection.
func TestAPanicInAuthenticateLeavesNoResponseOpen(t *testing.T) {
	h := New(nil, Options{Authenticate: func(*http.Request) (access.Caller, error) { panic("a fault") }})
	func() {
		defer func() {
			if got := recover(); got != "a fault" {
				t.Errorf("got the panic %v", got)
			}
		}()
		_ = h.Serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/events?topic=orders", nil))
	}()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if err := h.Shutdown(ctx); err != nil || h.Open() != 0 {
		t.Errorf("%d responses are open: %v", h.Open(), err)
	}
}
