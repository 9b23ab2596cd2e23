package access

import "strings"

// TokenInProtocol returns the token that a WebSocket subprotocol carries, if it is one that does.
// The second prefix is the one that AnyCable's clients send.
func TokenInProtocol(protocol string) (token string, ok bool) {
	if token, ok = strings.CutPrefix(protocol, "bearer."); ok {
		return token, true
	}
	return strings.CutPrefix(protocol, "anycable-token.")
}
