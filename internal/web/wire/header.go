package wire

import (
	"net/http"

	"github.com/jetbridge/jetbridge/bridge"
)

// headerLineBytes is about what net/http holds for a line of a header, beside its text.
const headerLineBytes = 96

// HeaderSize returns the length of a request's URL and header, and about how much memory they take.
func HeaderSize(r *http.Request) (text, memory int) {
	text = len(r.RequestURI) + len(r.Host)
	lines := 0
	for name, values := range r.Header {
		for _, value := range values {
			text += len(name) + len(": ") + len(value) + len("\r\n")
			lines++
		}
	}
	return text, text + lines*headerLineBytes
}

// Authenticate asks who is calling. The answer may wait for the app, so the request's header
// counts towards the memory of all clients meanwhile.
func Authenticate(b *bridge.Bridge, r *http.Request, ask func(*http.Request) (bridge.Caller, error)) (bridge.Caller, error) {
	_, memory := HeaderSize(r)
	return b.WhileReserving(memory, func() (bridge.Caller, error) { return ask(r) })
}
