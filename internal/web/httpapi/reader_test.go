package httpapi

import (
	"net/http"
	"slices"
	"testing"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestAPreflightAllowsWhateverHeadersThePageAdds(t *testing.T) {
	rt := New(rig.IdleBridge(t, bridge.Options{}), Options{CORS: func(r *http.Request) (bool, bool) { return r.Header.Get("Origin") == "https://app", true }})
	rt.Reader("GET /x", nil)
	const asked = "authorization,b3,baggage,sentry-trace,traceparent,tracestate,x-datadog-trace-id"
	for origin, want := range map[string]string{"https://app": asked, "https://foreign": ""} {
		h := routerCall(rt, "OPTIONS", "/x", "Origin", origin, "Access-Control-Request-Headers", asked).Header()
		if h.Get("Access-Control-Allow-Headers") != want || want != "" && !slices.Contains(h.Values("Vary"), "Access-Control-Request-Headers") {
			t.Errorf("%s: got %v", origin, h)
		}
	}
}
