package httpapi

import (
	"net/http"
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
	if err := port.CheckOnce(query, "subject"); err != nil {
		return "", err
	}
	subject := r.PathValue("subject")
	if query.Has("subject") {
		subject = query.Get("subject")
	} else if !strings.HasSuffix(r.Pattern, "{subject...}") {
		return "", nil
	}
	if err := port.CheckPattern(subject); err != nil {
		return "", port.Refuse(port.Invalid, "%v", err)
	}
	return subject, nil
}
