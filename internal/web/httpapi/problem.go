package httpapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// statusError is a refusal whose HTTP status is not the usual one for its code.
type statusError struct {
	why    *refusal.Error
	status int
}

func (e statusError) Error() string { return e.why.Reason }
func (e statusError) Unwrap() error { return e.why }

// challenger is a refusal that names its own WWW-Authenticate header, in place of Bearer.
type challenger interface {
	error
	Challenge() string
}

// badRequest refuses a request that cannot be read at all, as 400. A plain
// [refusal.Invalid] is 422: readable, but against a rule.
func badRequest(format string, args ...any) error {
	return statusError{refusal.New(refusal.Invalid, format, args...), http.StatusBadRequest}
}

// readBody reads a body of at most limit bytes. name is what the refusal of a larger one calls the limit.
func readBody(w http.ResponseWriter, r *http.Request, limit int64, name string) ([]byte, error) {
	tooLarge := refusal.New(refusal.TooLarge, "the body is larger than %s (%d bytes)", name, limit)
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	}
	if err != nil {
		return nil, unreadable(err)
	}
	return body, nil
}

// unreadable is the refusal of a body whose reading failed.
func unreadable(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return statusError{refusal.New(refusal.Invalid, "the body arrived too slowly"), http.StatusRequestTimeout}
	}
	return badRequest("the body broke off before its end")
}

// fail answers with the problem document for err.
func (rt *Router) fail(w http.ResponseWriter, r *http.Request, err error) {
	why := refusal.From(err)
	if _, refused := errors.AsType[*refusal.Error](err); !refused && r.Context().Err() == nil {
		rt.failureWarnings.Do(func() { rt.opts.Logger.Warn("a request failed", "route", r.Pattern, "error", err) })
	}
	status := wire.Outcomes[why.Code].Status
	if e, ok := errors.AsType[statusError](err); ok {
		status = e.status
	}
	if e, ok := errors.AsType[challenger](err); ok && status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", e.Challenge())
	}
	rt.bridge.CountRefusal(why.Code)
	wire.WriteProblem(w, status, why.Code, why.Reason)
}

// writeJSON answers 200 with v. It returns nil, so that a handler can end with it.
func writeJSON(w http.ResponseWriter, v any) error {
	w.Header().Set("Content-Type", "application/json")
	encode(w, v)
	return nil
}

// noContent answers 204, unless there is an error to return.
func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func encode(w io.Writer, v any) {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // It fails only when the caller has gone.
}
