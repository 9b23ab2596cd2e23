package wire

import (
	"net/http"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/bridge"
)

// maxForwardedFor is how many bytes of X-Forwarded-For are kept. Proxies append to it, so the end is kept.
const maxForwardedFor = 100

// PeerOf describes the client of a request. It keeps no part of the request alive.
func PeerOf(transport string, r *http.Request) bridge.Peer {
	forwarded := strings.Join(r.Header.Values("X-Forwarded-For"), ", ")
	forwarded = forwarded[max(len(forwarded)-maxForwardedFor, 0):]
	observer := slices.Contains(strings.Split(r.URL.RawQuery, "&"), "observer=1")
	return bridge.Peer{Transport: transport, RemoteAddress: r.RemoteAddr, ForwardedFor: strings.Clone(forwarded), Observer: observer}
}
