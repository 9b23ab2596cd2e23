package port

import (
	"net/url"
	"strconv"
	"strings"
)

// ParseQuery reads the query of a URL. Unlike [url.ParseQuery] it accepts a semicolon,
// which a browser leaves as it is in a subject. It returns the valid parameters even
// with an error, which is a *Refusal.
func ParseQuery(raw string) (url.Values, error) {
	values, err := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B"))
	if err != nil {
		return values, Refuse(Invalid, "the URL's query is malformed; a %% is written %%25")
	}
	return values, nil
}

// ParseID reads the event id that a client gave as name. It returns nil for empty text.
func ParseID(name, text string) (*uint64, *Refusal) {
	if text == "" {
		return nil, nil
	}
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id > MaxID {
		return nil, Refuse(Invalid, "%s must be a decimal integer from 0 to 2^53 - 1", name)
	}
	return &id, nil
}
