package client

import (
	"errors"
	"fmt"
	"net/http"
)

var (
	// ErrTruncated says that a subscription may have missed events. It goes on with those that remain.
	ErrTruncated = errors.New("events were missed")
	// ErrIdentityChanged says that a new token is someone else's. A [Client] serves one identity.
	ErrIdentityChanged = errors.New("the new token has another identity; connect again to use it")
)

// Error is a refusal by the bridge, or by a proxy in front of it.
type Error struct {
	// Status is the HTTP status, or 0 for a refusal on a socket.
	Status int
	// Code is the bridge's, such as unauthorized, token_expired, revoked, forbidden,
	// unknown_topic, invalid_request or unavailable. A proxy's refusal has none.
	Code string
	// Detail is for people to read.
	Detail string
	// Target, unless empty, is the one target of a subscription that was refused.
	Target string
	// Stream, unless empty, is Target's stream. It is set when that differs from the first target's stream.
	Stream string
}

func (e *Error) Error() string {
	switch {
	case e.Code == "":
		return fmt.Sprintf("HTTP %d: %s", e.Status, e.Detail)
	case e.Target != "":
		return e.Code + ": " + e.Target + ": " + e.Detail
	case e.Status == 0:
		return e.Code + ": " + e.Detail
	}
	return fmt.Sprintf("%s (HTTP %d): %s", e.Code, e.Status, e.Detail)
}

// Temporary reports whether the same request may succeed later.
func (e *Error) Temporary() bool {
	return e.Status >= 500 || e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests ||
		e.Code == "unavailable" || e.Code == "server_restart" || e.Code == "limit_reached" || e.Code == "rate_limited"
}

// interruption is a failure to reach the bridge, to read its whole answer, or to get a token. Another attempt may succeed.
type interruption struct{ error }

func (i interruption) Unwrap() error { return i.error }

func notABridge(why any) error {
	return fmt.Errorf("the answer is not a bridge's: %v; check the address", why)
}
