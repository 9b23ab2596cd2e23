package httpapi

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/jetbridge/jetbridge/internal/port"
)

// subjectOf returns the subject that a request names, or "" for the whole topic. The
// parameter subject wins over the path, which a proxy may have rewritten.
//
// An empty subject is refused: most likely a variable was empty, and the whole topic is
// not what was meant. The catalog decides whether a pattern is allowed.
func subjectOf(r *http.Request) (string, error) {
	query, err := port.ParseQuery(r.URL.RawQuery)
	if err != nil && strings.Contains(r.URL.RawQuery, "subject") {
		return "", err
	}
	subject, given, err := parameter(query, "subject")
	if !given {
		subject, given = r.PathValue("subject"), strings.HasSuffix(r.Pattern, "{subject...}")
	}
	if err == nil && given {
		if invalid := port.CheckPattern(subject); invalid != nil {
			err = port.Refuse(port.Invalid, "%v", invalid)
		}
	}
	return subject, err
}

// parameter returns a parameter of the URL that may be given only once.
func parameter(query url.Values, name string) (value string, given bool, err error) {
	if len(query[name]) > 1 {
		err = port.Refuse(port.Invalid, "%s is given more than once", name)
	}
	return query.Get(name), query.Has(name), err
}
