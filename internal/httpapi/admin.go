package httpapi

import (
	"context"
	"net/http"
	"unicode/utf8"

	"github.com/jetbridge/jetbridge/internal/apikey"
)

// Status is the answer of GET /admin/status.
type Status struct {
	Version string `json:"version"`
	Head    uint64 `json:"head"`
	Epoch   string `json:"epoch"`
	// FirstID is the oldest id retained, or Head+1 if there is none.
	FirstID  uint64 `json:"first_id"`
	Messages uint64 `json:"messages"`
	Bytes    uint64 `json:"bytes"`
	// A limit of 0 means no bound.
	MaxAgeSeconds float64 `json:"max_age_seconds"`
	MaxBytes      int64   `json:"max_bytes"`
	MaxMsgs       int64   `json:"max_msgs"`

	Connections   int           `json:"connections"`
	Subscriptions int           `json:"subscriptions"`
	Rejected      uint64        `json:"rejected"`
	Ready         bool          `json:"ready"`
	Topics        []TopicStatus `json:"topics"`
}

// TopicStatus describes a topic.
type TopicStatus struct {
	Name  string `json:"name"`
	Reach string `json:"reach"`
	State bool   `json:"state"`
}

// MountAdmin mounts /admin/status and /admin/rejected.
func (rt *Router) MountAdmin(status func(context.Context) Status) {
	rt.Keyed("GET /admin/status", apikey.Inspect, func(w http.ResponseWriter, r *http.Request) error {
		return writeJSON(w, status(r.Context()))
	})
	rt.Keyed("GET /admin/rejected", apikey.Inspect, rt.listRejected)
}

type rejectedMessage struct {
	ID          uint64  `json:"id"`
	NATSSubject string  `json:"nats_subject"`
	Reason      string  `json:"reason"`
	Body        *string `json:"body,omitempty"`
	BodyBase64  []byte  `json:"body_base64,omitempty"`
}

func (rt *Router) listRejected(w http.ResponseWriter, _ *http.Request) error {
	list := []rejectedMessage{}
	for _, r := range rt.hub.Feed("").Rejected() {
		m := rejectedMessage{ID: r.ID, NATSSubject: r.NATSSubject, Reason: r.Reason}
		if utf8.Valid(r.Body) {
			m.Body = new(string(r.Body))
		} else {
			m.BodyBase64 = r.Body
		}
		list = append(list, m)
	}
	return writeJSON(w, map[string]any{"rejected": list})
}
