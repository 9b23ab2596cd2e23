package httpapi

import (
	"context"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
)

// Status is the answer of GET /admin/status.
type Status struct {
	Version string `json:"version"`
	// StreamFigures are those of the default stream.
	StreamFigures
	Connections   int           `json:"connections"`
	Subscriptions int           `json:"subscriptions"`
	Rejected      uint64        `json:"rejected"`
	Ready         bool          `json:"ready"`
	Topics        []TopicStatus `json:"topics"`
	// Streams has the streams in use. The first is the default.
	Streams []StreamStatus `json:"streams"`
	// Postgres describes the relay, and is nil without one.
	Postgres any `json:"outbox,omitempty"`
}

// StreamStatus describes a stream.
type StreamStatus struct {
	Name string `json:"name"`
	// Ready is true while the bridge follows the stream. Otherwise Detail has the cause.
	Ready  bool   `json:"ready"`
	Detail string `json:"detail,omitempty"`
	StreamFigures
}

// StreamFigures say what a stream holds, and what it may hold.
type StreamFigures struct {
	Head  uint64 `json:"head"`
	Epoch string `json:"epoch"`
	// FirstID is the oldest id retained, or Head+1 if there is none.
	FirstID  uint64 `json:"first_id"`
	Messages uint64 `json:"messages"`
	Bytes    uint64 `json:"bytes"`
	// A limit of 0 means no bound.
	MaxAgeSeconds float64 `json:"max_age_seconds"`
	MaxBytes      int64   `json:"max_bytes"`
	MaxMsgs       int64   `json:"max_msgs"`
}

// TopicStatus describes a topic.
type TopicStatus struct {
	Name   string `json:"name"`
	Reach  string `json:"reach"`
	State  bool   `json:"state"`
	Stream string `json:"stream"`
}

// MountAdmin mounts /admin/status and /admin/rejected.
func (rt *Router) MountAdmin(status func(context.Context) Status) {
	rt.Keyed("GET /admin/status", apikey.Inspect, func(w http.ResponseWriter, r *http.Request) error {
		return writeJSON(w, status(r.Context()))
	})
	rt.Keyed("GET /admin/rejected", apikey.Inspect, rt.listRejected)
	rt.Keyed("GET /admin/rejected/older", apikey.Inspect, rt.searchRejected)
	rt.Keyed("GET /admin/rejected/{id}", apikey.Inspect, rt.readRejected)
}

// MountActivity mounts /admin/activity, which has the figures for the console's charts.
func (rt *Router) MountActivity(streams func() any) {
	rt.Keyed("GET /admin/activity", apikey.Inspect, func(w http.ResponseWriter, _ *http.Request) error {
		return writeJSON(w, map[string]any{"streams": streams()})
	})
}
