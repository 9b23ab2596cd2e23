package auth

import (
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/internal/access"
)

// The schemes under which a token comes.
const (
	bearer = "bearer"
	dpop   = "dpop"
)

// token is a token as presented. The zero token is none.
type token struct{ scheme, text string }

// findToken returns the request's token. It never looks at the URL, which proxies log.
func findToken(r *http.Request) (token, error) {
	var found []token
	for _, value := range r.Header.Values("Authorization") {
		scheme, text, _ := strings.Cut(value, " ")
		if scheme = strings.ToLower(scheme); scheme == bearer || scheme == dpop {
			found = append(found, token{scheme, strings.TrimSpace(text)})
		}
	}
	for protocol := range strings.SplitSeq(strings.Join(r.Header["Sec-Websocket-Protocol"], ","), ",") {
		if text, ok := access.TokenInProtocol(strings.TrimSpace(protocol)); ok {
			found = append(found, token{bearer, text})
		}
	}
	if len(found) == 0 {
		return token{}, nil
	}
	for _, other := range found[1:] {
		if other != found[0] {
			return token{}, unauthorized("the request carries two different tokens; send one")
		}
	}
	return found[0], nil
}

// loginOf returns what the callback is told about a request.
func loginOf(r *http.Request, token token) *access.Login {
	login := &access.Login{
		Cookie:        strings.Join(r.Header.Values("Cookie"), "; "),
		Authorization: r.Header.Get("Authorization"),
		// A copy, as Host can be part of the request line, which a socket must not keep.
		Host:   strings.Clone(r.Host),
		Origin: r.Header.Get("Origin"),
	}
	login.RemoteAddress, _, _ = net.SplitHostPort(r.RemoteAddr)
	if token.scheme == bearer {
		// A browser's WebSocket cannot set headers, so the token may have come as a subprotocol.
		login.Authorization = "Bearer " + token.text
	}
	return login
}

// addedByBrowser reports whether an Authorization header has a scheme that browsers
// add by themselves, to every request to a site that is behind such a login.
func addedByBrowser(authorization string) bool {
	scheme, _, _ := strings.Cut(authorization, " ")
	return slices.Contains([]string{"basic", "digest", "negotiate", "ntlm"}, strings.ToLower(scheme))
}
