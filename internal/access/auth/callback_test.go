package auth

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

const annaSignedIn = `{"identity":"anna"}`

func withCookie() *http.Request { return request("Cookie", "sid=s3cr3t") }

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestWhatTheCallbacksAnswersMean(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for name, c := range map[string]struct {
		app    http.HandlerFunc
		code   refusal.Code
		logged string
	}{
		"a user":            {app: answering(200, "\uFEFF"+`{"identity":"anna","role":null,"grants":null,"name":"Anna"}`)},
		"401":               {app: answering(401, annaSignedIn), code: refusal.Unauthorized},
		"403":               {app: answering(403, ""), code: refusal.Unauthorized},
		"204":               {app: answering(204, ""), code: refusal.Unauthorized},
		"201":               {answering(201, annaSignedIn), refusal.Unavailable, "answered 201"},
		"500":               {answering(500, annaSignedIn), refusal.Unavailable, "answered 500"},
		"a redirect":        {http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP, refusal.Unavailable, "answered 307"},
		"a login page":      {answering(200, "<html>s3cr3t</html>"), refusal.Unavailable, "not a JSON object"},
		"no identity":       {answering(200, `{"identity":""}`), refusal.Unavailable, "missing or empty"},
		"a number":          {answering(200, `{"identity":42}`), refusal.Unavailable, "wrong JSON type"},
		"a number as role":  {answering(200, `{"identity":"anna","role":7}`), refusal.Unavailable, "wrong JSON type"},
		"too long":          {answering(200, annaSignedIn+strings.Repeat(" ", maxAnswerBytes)), refusal.Unavailable, "longer than"},
		"a cut connection":  {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, refusal.Unavailable, "EOF"},
		"an unfinished one": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") }, refusal.Unavailable, "EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			observed := 0
			g, _ := newGate(t, Options{
				Callback: &CallbackOptions{URL: serve(t, c.app) + "/?key=s3cr3t", Timeout: time.Minute, Observe: func(time.Duration) { observed++ }},
				Logger:   slog.New(slog.NewTextHandler(&log, nil)),
			})
			judge(t, g, withCookie(), c.code, "")
			if observed != 1 || !strings.Contains(log.String(), c.logged) || strings.Contains(log.String(), "s3cr3t") {
				t.Errorf("%d requests were observed, and the log is %q", observed, &log)
			}
		})
	}
}

// appTransport stands in for the app, so that a test can run on a fake clock.
type appTransport http.HandlerFunc

func (h appTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	return w.Result(), r.Context().Err()
}

// app records what it is asked, and gives the answers that a test sets.
type app struct {
	connect, subscribe http.HandlerFunc
	asked              []string
}

func appGate(t *testing.T, opts Options) (*guardedGate, *ledger, *app) {
	a := &app{connect: answering(200, annaSignedIn), subscribe: answering(200, `{"allow":false}`)}
	opts.Callback = &CallbackOptions{URL: "http://app.test/auth"}
	g, l := newGate(t, opts)
	g.callback.client.Transport = appTransport(func(w http.ResponseWriter, r *http.Request) {
		body := string(must(io.ReadAll(r.Body)))
		a.asked = append(a.asked, body+"|"+r.Header.Get("Cookie")+"|"+r.Header.Get("Authorization"))
		if strings.Contains(body, `"connect"`) {
			a.connect(w, r)
		} else {
			a.subscribe(w, r)
		}
	})
	return g, l, a
}

func (a *app) wantAsked(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(a.asked, want) {
		t.Fatalf("the app was asked %q, want %q", a.asked, want)
	}
	a.asked = nil
}

func TestWhatTheCallbackIsAsked(t *testing.T) {
	const connect = `{"action":"connect","host":"bridge.test","origin":null,"remote_address":"192.0.2.1"}`
	g, _, a := appGate(t, Options{Anonymous: true})
	c := judge(t, g, request("Cookie", "a=1", "Cookie", "b=2", "Authorization", "Basic eDp5"), accepted, "")
	a.wantAsked(t, connect+`|a=1; b=2|Basic eDp5`)
	must(g.Allow(t.Context(), c, "orders", ""))
	a.wantAsked(t, `{"action":"subscribe","identity":"anna","subject":null,"topic":"orders"}|a=1; b=2|Basic eDp5`)

	judge(t, g, request("Sec-WebSocket-Protocol", "jetbridge, bearer.opaque"), accepted, "")
	a.wantAsked(t, connect+`||Bearer opaque`)

	if c := judge(t, g, request(), accepted, ""); c.Identity != "" {
		t.Errorf("got %+v", c)
	}
	a.wantAsked(t)
	a.connect = answering(204, "")
	if c := judge(t, g, withCookie(), accepted, ""); c.Identity != "" {
		t.Errorf("got %+v", c)
	}
	a.connect = answering(401, "")
	judge(t, g, withCookie(), refusal.Unauthorized, "")
}

func TestATokenIsJudgedAloneAndItsCookiesStayHere(t *testing.T) {
	g, _, a := appGate(t, Options{JWT: &JWTOptions{Secret: secret}})
	judge(t, g, request("Cookie", "sid=good", "Authorization", "Bearer made.up.token"), refusal.Unauthorized, "")
	c := judge(t, g, request("Cookie", "sid=good", "Authorization", "Bearer "+annasToken(nil)), accepted, "")
	must(g.Confirm(t.Context(), must(g.Confirm(t.Context(), c))))
	a.wantAsked(t)
	a.subscribe = answering(200, `{"allow":true}`)
	if !must(g.Allow(t.Context(), c, "orders", "42")) {
		t.Error("the app's grant was ignored")
	}
	a.wantAsked(t, `{"action":"subscribe","identity":"anna","subject":"42","topic":"orders"}||`)
}

func TestARecheckTakesTheAppsLatestWord(t *testing.T) {
	g, _, a := appGate(t, Options{Anonymous: true})
	c := must(g.Confirm(t.Context(), judge(t, g, withCookie(), accepted, "")))
	a.connect = answering(200, `{"identity":"anna","role":"staff","grants":["orders"]}`)
	if c = must(g.Confirm(t.Context(), c)); !slices.Equal(rolesOf(c), []string{"staff"}) || !must(g.Allow(t.Context(), c, "orders", "42")) {
		t.Errorf("got %+v", c)
	}
	for _, step := range []struct {
		answer http.HandlerFunc
		code   refusal.Code
	}{
		{answering(200, `{"identity":"ben"}`), refusal.Unauthorized},
		{answering(204, ""), refusal.Unauthorized},
		{answering(401, ""), refusal.Unauthorized},
		{answering(503, ""), refusal.Unavailable},
	} {
		a.connect = step.answer
		_, err := g.Confirm(t.Context(), c)
		wantCode(t, err, step.code, "")
	}
	for body, code := range map[string]refusal.Code{`{}`: accepted, `{"allow":"false"}`: refusal.Unavailable, `<html>`: refusal.Unavailable} {
		a.subscribe = answering(200, body)
		allowed, err := g.Allow(t.Context(), c, "chat", "")
		if wantCode(t, err, code, ""); allowed {
			t.Errorf("%s allowed it", body)
		}
	}
}

func TestAStormQueuesAtTheBridgeEvenIfCallersHangUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _ := newGate(t, Options{Callback: &CallbackOptions{URL: "http://app.test/auth"}})
		var mu sync.Mutex
		var busy, most int
		g.callback.client.Transport = appTransport(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			busy++
			most = max(most, busy)
			mu.Unlock()
			// The app works on, whether or not anyone waits for it.
			time.AfterFunc(299*time.Millisecond, func() {
				mu.Lock()
				defer mu.Unlock()
				busy--
			})
			select {
			case <-time.After(300 * time.Millisecond):
				answering(200, annaSignedIn)(w, r)
			case <-r.Context().Done():
			}
		})
		var crowd sync.WaitGroup
		var admitted atomic.Int32
		start := time.Now()
		for i := range 1000 {
			crowd.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if i%2 == 0 {
					time.AfterFunc(time.Millisecond, cancel)
				}
				if _, err := g.Authenticate(withCookie().WithContext(ctx)); err == nil {
					admitted.Add(1)
				} else if code := refusal.From(err).Code; code != refusal.Unavailable {
					t.Errorf("got %s", code)
				}
			})
		}
		crowd.Wait()
		if took := time.Since(start); most != defaultConcurrency || admitted.Load() != 7*defaultConcurrency || took != 2100*time.Millisecond {
			t.Errorf("the app saw %d requests at once, and %d callers were admitted in %v", most, admitted.Load(), took)
		}
	})
}
