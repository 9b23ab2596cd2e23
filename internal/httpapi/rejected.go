package httpapi

import (
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/jetbridge/jetbridge/internal/feed"
	"github.com/jetbridge/jetbridge/internal/port"
)

type rejectedMessage struct {
	ID          uint64  `json:"id"`
	NATSSubject string  `json:"nats_subject"`
	Reason      string  `json:"reason"`
	Body        *string `json:"body,omitempty"`
	BodyBase64  []byte  `json:"body_base64,omitempty"`
	// BodyBytes is the size of the whole body, if only its start is given.
	BodyBytes int `json:"body_bytes,omitempty"`
}

func describeRejected(rejected ...port.Rejected) []rejectedMessage {
	list := []rejectedMessage{}
	for _, r := range rejected {
		m := rejectedMessage{ID: r.ID, NATSSubject: r.NATSSubject, Reason: r.Reason}
		if utf8.Valid(r.Body) {
			m.Body = new(string(r.Body))
		} else {
			m.BodyBase64 = r.Body
		}
		if r.BodyBytes > len(r.Body) {
			m.BodyBytes = r.BodyBytes
		}
		list = append(list, m)
	}
	return list
}

func (rt *Router) listRejected(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, map[string]any{"rejected": describeRejected(rt.hub.Feed("").Rejected()...)})
}

func (rt *Router) searchRejected(w http.ResponseWriter, r *http.Request) error {
	stream, err := rt.namedFeed(r)
	if err != nil {
		return err
	}
	var before uint64
	if query := r.URL.Query(); query.Has("before") {
		if before, err = strconv.ParseUint(query.Get("before"), 10, 53); err != nil || before == 0 {
			return port.Refuse(port.Invalid, "before must be an id, such as the from of the last response")
		}
	}
	search, err := stream.SearchRejected(r.Context(), before)
	if err != nil {
		return err
	}
	return writeJSON(w, map[string]any{"rejected": describeRejected(search.Found...), "from": search.From, "more": search.More})
}

func (rt *Router) readRejected(w http.ResponseWriter, r *http.Request) error {
	stream, err := rt.namedFeed(r)
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(r.PathValue("id"), 10, 53)
	if err != nil {
		return port.Refuse(port.Invalid, "the path must end in a message's id")
	}
	rejected, err := stream.ReadRejected(r.Context(), id)
	if err != nil {
		return err
	}
	if rejected == nil {
		writeProblem(w, http.StatusNotFound, port.Invalid, "the stream has no rejected message with that id; it is valid, or it was removed")
		return nil
	}
	return writeJSON(w, describeRejected(*rejected)[0])
}

// namedFeed returns the feed that the parameter stream names, or the default one.
func (rt *Router) namedFeed(r *http.Request) (*feed.Feed, error) {
	name := r.URL.Query().Get("stream")
	if stream := rt.hub.Feed(name); stream != nil {
		return stream, nil
	}
	return nil, port.Refuse(port.Invalid, "there is no stream %.60q", name)
}
