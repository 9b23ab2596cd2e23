// Package refusal declares the errors whose text is meant for a client.
package refusal

import (
	"errors"
	"fmt"
)

// Code classifies a refusal. For each code that a client can be told, package wire has a WebSocket close code and an HTTP status.
type Code string

// The codes. They are also the values of the refusal metric's label.
const (
	Invalid      Code = "invalid_request"
	Unauthorized Code = "unauthorized"
	BadOrigin    Code = "bad_origin"
	Revoked      Code = "revoked"   // the credential or the identity was revoked
	Forbidden    Code = "forbidden" // the caller may not do this, which includes a grant that was revoked
	UnknownTopic Code = "unknown_topic"
	Expired      Code = "token_expired"
	TooLarge     Code = "too_large" // the request, or what one client holds, is over a limit
	Restarting   Code = "server_restart"
	Full         Code = "limit_reached" // there is no room now, but a later try may succeed
	Unavailable  Code = "unavailable"
)

// Error is an error whose text is meant for the caller.
type Error struct {
	Code   Code
	Reason string
	// Detail, unless empty, tells an operator more. It is never sent to the caller.
	Detail string
	// Stream, unless empty, is the stream on which the caller should ask instead.
	Stream string
	// AtRecheck is set if the credential had been accepted, and was refused when it was checked again later.
	AtRecheck bool
	// RateLimited is set if the same request will succeed once the caller slows down.
	RateLimited bool
}

// New returns a refusal with a formatted reason.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Reason: fmt.Sprintf(format, args...)}
}

func (r *Error) Error() string { return r.Reason }

// Is matches any refusal with the same code.
func (r *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == r.Code
}

// From returns what a caller may be told about err. The text of an error that is
// not a refusal is internal, so the caller is then only told Unavailable.
func From(err error) *Error {
	if r, ok := errors.AsType[*Error](err); ok {
		return r
	}
	return &Error{Code: Unavailable, Reason: "the bridge cannot serve this now; try again"}
}
