package port

import (
	"errors"
	"fmt"
)

// Code classifies a refusal. Each transport maps it to its own close code or status.
type Code string

// The codes. They are also the values of the refusal metric's label.
const (
	Invalid      Code = "invalid_request" // 4400, HTTP 400 or 422
	Unauthorized Code = "unauthorized"    // 4401, HTTP 401
	BadOrigin    Code = "bad_origin"      // 4401, HTTP 403
	Revoked      Code = "revoked"         // 4401, HTTP 401
	Forbidden    Code = "forbidden"       // 4403, HTTP 403
	UnknownTopic Code = "unknown_topic"   // 4404, HTTP 404
	Expired      Code = "token_expired"   // 4408, HTTP 401
	TooLarge     Code = "too_large"       // 4400, HTTP 413
	Restarting   Code = "server_restart"  // 1012, HTTP 503
	Full         Code = "limit_reached"   // 1013, HTTP 503
	Unavailable  Code = "unavailable"     // 1013, HTTP 503
)

// Refusal is an error whose text is meant for the caller.
type Refusal struct {
	Code   Code
	Reason string
	// Stream, unless empty, is the stream on which the caller should ask instead.
	Stream string
	// AtRecheck is set if the credential had been accepted, and a recheck refused it.
	AtRecheck bool
}

// ForRenewingClient returns the refusal as it is told to a client that asked for renew=1.
// The browser may hold a newer cookie than the one that a recheck sent, so such a
// client is told to reconnect, as for an expired token.
func (r *Refusal) ForRenewingClient() *Refusal {
	if r.AtRecheck && r.Code == Unauthorized {
		return Refuse(Expired, "%s", r.Reason)
	}
	return r
}

// Refuse returns a refusal with a formatted reason.
func Refuse(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Reason: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Reason }

// Is matches any refusal with the same code.
func (r *Refusal) Is(target error) bool {
	other, ok := target.(*Refusal)
	return ok && other.Code == r.Code
}

// AsRefusal returns what a caller may be told about err. The text of any other
// error is internal, so the caller is only told Unavailable.
func AsRefusal(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	return &Refusal{Code: Unavailable, Reason: "the bridge cannot serve this now; try again"}
}
