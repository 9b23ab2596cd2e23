package httpapi

import (
	"net/http"
	"strings"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// subjectOf returns the subject that a request names, or "" for the whole topic. The
// parameter subject wins over the path, which a proxy may have rewritten.
//
// An empty subject is refused: most likely a variable was empty, and the whole topic is
// not what was meant. The catalog decides whether a pattern is allowed.
func subjectOf(r *http.Request) (string, error) {
	query, err := wire.ParseParams(r.URL.RawQuery)
	// A malformed query is refused only if the part that was left out may be the subject.
	if err != nil && strings.Contains(r.URL.RawQuery, "subject") {
		return "", err
	}
	if err := wire.CheckOnce(query, "subject"); err != nil {
		return "", err
	}
	subj := r.PathValue("subject")
	if query.Has("subject") {
		subj = query.Get("subject")
	} else if !strings.HasSuffix(r.Pattern, "{subject...}") {
		return "", nil
	}
	if err := subject.CheckPattern(subj); err != nil {
		return "", refusal.New(refusal.Invalid, "%v", err)
	}
	return subj, nil
}
