package httpapi

import (
	"cmp"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

type rejectedMessage struct {
	Stream      string  `json:"stream"`
	ID          uint64  `json:"id"`
	NATSSubject string  `json:"nats_subject"`
	Reason      string  `json:"reason"`
	Body        *string `json:"body,omitempty"`
	BodyBase64  []byte  `json:"body_base64,omitempty"`
	// BodyBytes is the size of the whole body, if only its start is given.
	BodyBytes int `json:"body_bytes,omitempty"`
}

func describeRejected(stream string, rejected ...bridge.RejectedMessage) []rejectedMessage {
	list := []rejectedMessage{}
	for _, r := range rejected {
		m := rejectedMessage{Stream: stream, ID: r.ID, NATSSubject: r.NATSSubject, Reason: r.Reason}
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

// listRejected merges the streams' lists, newest first. Each keeps its own order.
func (rt *Router) listRejected(w http.ResponseWriter, _ *http.Request) error {
	names := rt.bridge.Streams()
	lists := make([][]bridge.RejectedMessage, len(names))
	for i, name := range names {
		lists[i] = rt.bridge.Feed(name).Rejected()
	}
	merged := []rejectedMessage{}
	for {
		newest := -1
		for i, list := range lists {
			if len(list) > 0 && (newest < 0 || list[0].Stored.After(lists[newest][0].Stored)) {
				newest = i
			}
		}
		if newest < 0 {
			return writeJSON(w, map[string]any{"rejected": merged})
		}
		merged = append(merged, describeRejected(names[newest], lists[newest][0])...)
		lists[newest] = lists[newest][1:]
	}
}

// idBits is the size of the largest id, which is the largest integer that JavaScript holds exactly.
const idBits = 53

func (rt *Router) searchRejected(w http.ResponseWriter, r *http.Request) error {
	name, feed, err := rt.namedFeed(r)
	if err != nil {
		return err
	}
	var before uint64
	if query := r.URL.Query(); query.Has("before") {
		if before, err = strconv.ParseUint(query.Get("before"), 10, idBits); err != nil || before == 0 {
			return refusal.New(refusal.Invalid, "before must be an id, such as the from of the last response")
		}
	}
	search, err := feed.SearchRejected(r.Context(), before)
	if err != nil {
		return err
	}
	return writeJSON(w, map[string]any{"rejected": describeRejected(name, search.Found...), "from": search.From, "more": search.More})
}

func (rt *Router) readRejected(w http.ResponseWriter, r *http.Request) error {
	name, feed, err := rt.namedFeed(r)
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(r.PathValue("id"), 10, idBits)
	if err != nil {
		return refusal.New(refusal.Invalid, "the path must end in a message's id")
	}
	rejected, err := feed.ReadRejected(r.Context(), id)
	if err != nil {
		return err
	}
	if rejected == nil {
		wire.WriteProblem(w, http.StatusNotFound, refusal.Invalid, "the stream has no rejected message with that id; it is valid, or it was removed")
		return nil
	}
	return writeJSON(w, describeRejected(name, *rejected)[0])
}

// namedFeed returns the feed of the stream that ?stream= names, or else the default one.
func (rt *Router) namedFeed(r *http.Request) (name string, feed *bridge.Feed, err error) {
	name = cmp.Or(r.URL.Query().Get("stream"), rt.bridge.Streams()[0])
	if feed = rt.bridge.Feed(name); feed == nil {
		err = refusal.New(refusal.Invalid, "there is no stream %.60q", name)
	}
	return name, feed, err
}
