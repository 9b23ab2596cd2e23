package wire

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

// WriteProblem answers with an RFC 9457 document. Its code member lets a client
// tell apart the refusals that share a status, such as an expired and a revoked token.
func WriteProblem(w http.ResponseWriter, status int, code refusal.Code, detail string) {
	header := w.Header()
	header.Set("Content-Type", "application/problem+json")
	header.Set("X-Content-Type-Options", "nosniff")
	if !strings.Contains(header.Get("Cache-Control"), "no-store") {
		header.Set("Cache-Control", "no-store")
	}
	switch status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", cmp.Or(header.Get("WWW-Authenticate"), "Bearer"))
	case http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(struct { // It fails only when the caller has gone.
		Type   string       `json:"type"`
		Title  string       `json:"title"`
		Status int          `json:"status"`
		Detail string       `json:"detail"`
		Code   refusal.Code `json:"code"`
	}{"about:blank", http.StatusText(status), status, detail, code})
}
