package httpapi

import (
	"context"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
)

// maxListedLosses limits one answer. Repairing those brings up the next.
const maxListedLosses = 1000

// Loss is a change that a state lacks.
type Loss struct {
	ID      uint64 `json:"id"`
	Subject string `json:"subject"`
	Entity  bool   `json:"entity"`
	Type    string `json:"type,omitempty"`
	Key     string `json:"key,omitempty"`
}

// MountLosses mounts /admin/state/{topic}/losses, which says why a state is incomplete.
// list returns whether the whole topic is, and the other losses, oldest first.
func (rt *Router) MountLosses(list func(ctx context.Context, topic string) (wholeTopic bool, _ []Loss, _ error)) {
	rt.Keyed("GET /admin/state/{topic}/losses", apikey.Inspect, func(w http.ResponseWriter, r *http.Request) error {
		wholeTopic, losses, err := list(r.Context(), r.PathValue("topic"))
		if err != nil {
			return err
		}
		return writeJSON(w, map[string]any{"whole_topic": wholeTopic, "total": len(losses), "losses": losses[:min(len(losses), maxListedLosses)]})
	})
}
