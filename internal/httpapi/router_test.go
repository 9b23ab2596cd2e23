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
	"github.com/jetbridge/jetbridge/internal/port"
	"github.com/jetbridge/jetbridge/internal/session"
)

// newHub has no stream: it is as much of a hub as the router itself needs.
func newHub() *session.Hub { return session.NewHub(session.Options{}) }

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
	for code, status := range map[port.Code]int{
		port.Invalid: 422, port.Unauthorized: 401, port.Revoked: 401, port.Expired: 401, port.BadOrigin: 403, port.Forbidden: 403,
		port.UnknownTopic: 404, port.TooLarge: 413, port.Restarting: 503, port.Full: 503, port.Unavailable: 503,
	} {
		hub := newHub()
		rt := New(hub, Options{})
		rt.Open("GET /x", func(http.ResponseWriter, *http.Request) error { return port.Refuse(code, "the \"reason\"\n") })
		w := routerCall(rt, "GET", "/x")

		var problem struct {
			Status int
			Detail string
			Code   port.Code
		}
		if err := json.Unmarshal(w.Body.Bytes(), &problem); err != nil || w.Code != status || problem.Status != status || problem.Code != code || problem.Detail != "the \"reason\"\n" {
			t.Errorf("%s: %d %s", code, w.Code, w.Body)
		}
		if (w.Header().Get("Retry-After") != "") != (status == 503) || (w.Header().Get("WWW-Authenticate") != "") != (status == 401) {
			t.Errorf("%s: headers %v", code, w.Header())
		}
		if counted := hub.Stats().Refusals; len(counted) != 1 || counted[code] != 1 {
			t.Errorf("%s: counted %v", code, counted)
		}
	}
}

func TestAnInternalErrorIsLoggedAndNotSent(t *testing.T) {
	var log bytes.Buffer
	rt := New(newHub(), Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	rt.Open("GET /x", func(http.ResponseWriter, *http.Request) error { return errors.New("inner-detail") })
	if w := routerCall(rt, "GET", "/x"); w.Code != 503 || strings.Contains(w.Body.String(), "inner-detail") || !strings.Contains(log.String(), "inner-detail") {
		t.Errorf("sent %d %s and logged %s", w.Code, w.Body, &log)
	}
}

func TestAPathReachesItsHandlerUnchangedOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.SampledFrom([]string{"", "/rt", "/a/b"}).Draw(t, "base")
		rest := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", ".", "/", "%2F"}), 1, 6).Draw(t, "rest"), "")
		rt := New(newHub(), Options{BasePath: base})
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
	rt := New(newHub(), Options{})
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
	rt := New(newHub(), Options{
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
