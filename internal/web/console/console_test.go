package console_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/web/console"
)

func get(path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	console.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func TestPageAndItsAssetsAreServedUnderThePolicy(t *testing.T) {
	want := map[string]string{"/console": "text/html"}
	types := map[string]string{"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
	for _, link := range regexp.MustCompile(`(?:src|href)="([^"]*\.(\w+))"`).FindAllStringSubmatch(get("/console").Body.String(), -1) {
		want["/"+link[1]] = types[link[2]]
	}
	if len(want) < 4 {
		t.Fatalf("found only %v in the page", want)
	}
	for path, contentType := range want {
		w := get(path)
		if got := w.Header().Get("Content-Type"); w.Code != http.StatusOK || !strings.HasPrefix(got, contentType) {
			t.Errorf("%s: got %d %s, want 200 %s", path, w.Code, got, contentType)
		}
		policy := w.Header().Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") || strings.Contains(policy, "*") {
			t.Errorf("%s: the policy %q is not strict", path, policy)
		}
	}
}

func TestTrailingSlashRedirectsWithoutLosingTheBasePath(t *testing.T) {
	if w := get("/console/"); w.Code != http.StatusFound || w.Header().Get("Location") != "../console" {
		t.Errorf("got %d to %q", w.Code, w.Header().Get("Location"))
	}
}

func TestOtherPathsAreNotFound(t *testing.T) {
	for _, path := range []string{"/console/missing.js", "/console/console.html", "/console/assets/"} {
		if w := get(path); w.Code != http.StatusNotFound {
			t.Errorf("%s: got %d", path, w.Code)
		}
	}
}
