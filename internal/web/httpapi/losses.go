package httpapi

import (
	"context"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Losses is the answer of GET /admin/state/{topic}/losses.
type Losses struct {
	// WholeTopic is true if any subject may have missed changes.
	WholeTopic bool `json:"whole_topic"`
	// Total counts the other losses, of which List has the oldest.
	Total int    `json:"total"`
	List  []Loss `json:"losses"`
}

// Loss is a change that a state lacks. Entity is true if it concerns one entity, which Type and Key name unless they are too long.
type Loss struct {
	ID      uint64 `json:"id"`
	Subject string `json:"subject"`
	Entity  bool   `json:"entity"`
	Type    string `json:"type,omitempty"`
	Key     string `json:"key,omitempty"`
	// Reason is why the message was rejected, or what its producer declared.
	Reason string `json:"reason,omitempty"`
}

// MountLosses mounts /admin/state/{topic}/losses, which says why a state is incomplete.
func (rt *Router) MountLosses(list func(context.Context, subject.Filter) (Losses, error)) {
	rt.Keyed("GET /admin/state/{topic}/losses", apikey.Inspect, func(w http.ResponseWriter, r *http.Request) error {
		subj, err := subjectOf(r)
		if err != nil {
			return err
		}
		losses, err := list(r.Context(), subject.Filter{Topic: r.PathValue("topic"), Subject: subj})
		if err != nil {
			return err
		}
		return writeJSON(w, losses)
	})
}
