package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func routerCall(rt *Router, method, target string, header ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	w := httptest.NewRecorder()
	rt.ServeHTTP(w, r)
	return w
}

func TestEachRefusalHasItsStatusAndIsCounted(t *testing.T) {
	for code, status := range map[refusal.Code]int{
		refusal.Invalid: 422, refusal.Unauthorized: 401, refusal.Revoked: 401, refusal.Expired: 401, refusal.BadOrigin: 403, refusal.Forbidden: 403,
		refusal.UnknownTopic: 404, refusal.TooLarge: 413, refusal.Restarting: 503, refusal.Full: 503, refusal.Unavailable: 503,
	} {
		b := rig.IdleBridge(t, bridge.Options{})
		rt := New(b, Options{})
		rt.Open("GET /x", func(http.ResponseWriter, *http.Request) error { return refusal.New(code, "the \"reason\"\n") })
		w := routerCall(rt, "GET", "/x")

		var problem struct {
			Status int
			Detail string
			Code   refusal.Code
		}
		if err := json.Unmarshal(w.Body.Bytes(), &problem); err != nil || w.Code != status || problem.Status != status || problem.Code != code || problem.Detail != "the \"reason\"\n" {
			t.Errorf("%s: %d %s", code, w.Code, w.Body)
		}
		if (w.Header().Get("Retry-After") != "") != (status == 503) || (w.Header().Get("WWW-Authenticate") != "") != (status == 401) {
			t.Errorf("%s: headers %v", code, w.Header())
		}
		if counted := b.Stats().Refusals; len(counted) != 1 || counted[code] != 1 {
			t.Errorf("%s: counted %v", code, counted)
		}
	}
}

func TestAnInternalErrorIsLoggedAndNotSent(t *testing.T) {
	var log bytes.Buffer
	rt := New(rig.IdleBridge(t, bridge.Options{}), Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	rt.Open("GET /x", func(http.ResponseWriter, *http.Request) error { return errors.New("inner-detail") })
	if w := routerCall(rt, "GET", "/x"); w.Code != 503 || strings.Contains(w.Body.String(), "inner-detail") || !strings.Contains(log.String(), "inner-detail") {
		t.Errorf("sent %d %s and logged %s", w.Code, w.Body, &log)
	}
}

func TestAPathReachesItsHandlerUnchangedOrNotAtAll(t *testing.T) {
	idle := rig.IdleBridge(t, bridge.Options{})
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom([]string{"", "/rt", "/a/b"}).Draw(t, "base")
		rest := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", ".", "/", "%2F"}), 1, 6).Draw(t, "rest"), "")
		rt := New(idle, Options{BasePath: base})
		rt.Open("POST /p/{subject...}", func(w http.ResponseWriter, r *http.Request) error {
			_, err := io.WriteString(w, r.PathValue("subject"))
			return err
		})
		w := routerCall(rt, "POST", base+"/p/"+rest)
		served := w.Code == 200 && w.Body.String() == strings.ReplaceAll(rest, "%2F", "/")
		if mustServe := !strings.ContainsAny(rest, "./"); !served && (mustServe || w.Code != 404) {
			t.Fatalf("%d %s", w.Code, w.Body)
		}
	})
}

func TestASubjectParameterNeverLeadsToAnotherTopic(t *testing.T) {
	rt := New(rig.IdleBridge(t, bridge.Options{}), Options{})
	rt.Open("POST /p/{topic}/{subject...}", func(w http.ResponseWriter, r *http.Request) error {
		_, err := io.WriteString(w, r.PathValue("topic"))
		return err
	})
	if w := routerCall(rt, "POST", "/p/orders/https://shop.test/1?subject=1"); w.Body.String() != "orders" {
		t.Errorf("an empty segment: %d %s", w.Code, w.Body)
	}
	for _, rest := range []string{"../chat/1", "/%2E%2E/chat/1", "/.%2e/chat/1", "/%2E%2E%2Fchat/1"} {
		if w := routerCall(rt, "POST", "/p/orders/"+rest+"?subject=1"); w.Code != 404 {
			t.Errorf("%s: %d %s", rest, w.Code, w.Body)
		}
	}
}

func TestReaderRoutesAnswerCORSAndKeepPrivateThingsUncached(t *testing.T) {
	rt := New(rig.IdleBridge(t, bridge.Options{}), Options{
		Authenticate: func(r *http.Request) (access.Caller, error) {
			if r.Header.Get("Authorization") == "old" {
				return access.Caller{}, bridge.ErrExpired
			}
			return access.Caller{Identity: r.Header.Get("Authorization")}, nil
		},
		CORS: func(r *http.Request) (bool, bool) {
			return r.Header.Get("Origin") != "https://foreign", r.Header.Get("Origin") == "https://app"
		},
	})
	rt.Reader("GET /x", func(w http.ResponseWriter, _ *http.Request, c access.Caller) error { return writeJSON(w, c.Identity) })

	for _, c := range []struct {
		method, origin, credential      string
		status                          int
		allowOrigin, credentials, cache string
	}{
		{"GET", "", "", 200, "", "", "no-store"},
		{"GET", "https://app", "ann", 200, "https://app", "true", "private, no-store"},
		{"GET", "https://public", "ann", 200, "https://public", "", "private, no-store"},
		{"GET", "https://foreign", "ann", 200, "", "", "private, no-store"},
		{"GET", "https://app", "old", 401, "https://app", "true", "private, no-store"},
		{"OPTIONS", "https://app", "", 204, "https://app", "true", ""},
		{"OPTIONS", "https://foreign", "", 403, "", "", "no-store"},
	} {
		w := routerCall(rt, c.method, "/x", "Origin", c.origin, "Authorization", c.credential)
		h := w.Header()
		if w.Code != c.status || h.Get("Access-Control-Allow-Origin") != c.allowOrigin || h.Get("Access-Control-Allow-Credentials") != c.credentials ||
			h.Get("Cache-Control") != c.cache || h.Get("Vary") != "Origin" {
			t.Errorf("%+v: got %d %v", c, w.Code, h)
		}
		if c.status == 200 && w.Body.String() != `"`+c.credential+"\"\n" {
			t.Errorf("%+v: the handler got the caller %s", c, w.Body)
		}
		if c.status == 204 && h.Get("Access-Control-Allow-Headers") != "Authorization, DPoP" {
			t.Errorf("%+v: got %v", c, h)
		}
	}
}
