package wire

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// ParseParams reads the query of a URL. Unlike [url.ParseQuery] it accepts a semicolon,
// which a browser leaves as it is in a subject. It returns the valid parameters even
// with an error, which is a *[refusal.Error].
func ParseParams(raw string) (url.Values, error) {
	values, err := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B"))
	if err != nil {
		return values, refusal.New(refusal.Invalid, "the URL's query is malformed; a %% is written %%25")
	}
	return values, nil
}

// ParseID reads the event id that a client gave as name. It returns nil for empty text.
func ParseID(name, text string) (*uint64, *refusal.Error) {
	if text == "" {
		return nil, nil
	}
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id > event.MaxID {
		return nil, refusal.New(refusal.Invalid, "%s must be a decimal integer from 0 to 2^53 - 1", name)
	}
	return &id, nil
}

// ParseProof reads the proof that a client gave with its cursor. Empty text gives the zero proof.
func ParseProof(text string) (event.Proof, *refusal.Error) {
	proof, err := event.ParseProof(text)
	if err != nil {
		return proof, refusal.New(refusal.Invalid, "%s", err)
	}
	return proof, nil
}

// CheckOnce refuses a query in which one of the named parameters is repeated.
func CheckOnce(query url.Values, names ...string) error {
	for _, name := range names {
		if len(query[name]) > 1 {
			return refusal.New(refusal.Invalid, "%s is given more than once", name)
		}
	}
	return nil
}

// The number of results in one response of a paginated route.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// ParseLimit reads the parameter limit. It returns DefaultLimit for empty text.
func ParseLimit(text string) (int, error) {
	if text == "" {
		return DefaultLimit, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > MaxLimit {
		return 0, refusal.New(refusal.Invalid, "limit must be a number from 1 to %d", MaxLimit)
	}
	return limit, nil
}
