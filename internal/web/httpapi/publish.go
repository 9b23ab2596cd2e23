package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/jetbridge/jetbridge/internal/access/apikey"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// Publication is what a producer sent.
type Publication struct {
	Topic, Subject string
	Header         map[string][]string
	// Key is the Idempotency-Key, if there is one.
	Key  string
	Body []byte
}

// Receipt is the answer of POST /publish.
type Receipt struct {
	IDs       []uint64 `json:"ids"`
	Duplicate bool     `json:"duplicate"`
}

// Publishing is what /publish needs.
type Publishing struct {
	// MaxBytes bounds a request's body.
	MaxBytes int64
	Publish  func(context.Context, Publication) (Receipt, error)
	// ErrNotJSON is wrapped by those errors of Publish that are a 400.
	ErrNotJSON error
}

// MountPublish mounts /publish.
func (rt *Router) MountPublish(p Publishing) {
	bodies := newBodies(p.MaxBytes, "limits.max_publish_bytes")
	publish := func(w http.ResponseWriter, r *http.Request) error {
		subject, err := subjectOf(r)
		if err != nil {
			return err
		}
		key := r.Header.Values("Idempotency-Key")
		if len(key) > 1 || len(key) == 1 && key[0] == "" {
			return refusal.New(refusal.Invalid, "Idempotency-Key is empty or repeated; send one value, or leave the header out")
		}
		body, done, err := bodies.read(w, r)
		if err != nil {
			// Many clients send all before they read, and would see a reset instead of the refusal. So the body is
			// discarded, unless it is far over the limit, or the client sent Expect and so may be waiting to send it.
			if r.Header.Get("Expect") == "" && r.ContentLength <= 4*p.MaxBytes {
				_, _ = io.CopyN(io.Discard, r.Body, 4*p.MaxBytes)
			}
			return err
		}
		defer done()
		receipt, err := p.Publish(r.Context(), Publication{r.PathValue("topic"), subject, r.Header, r.Header.Get("Idempotency-Key"), body})
		if errors.Is(err, p.ErrNotJSON) {
			return badRequest("%v", err)
		}
		if err != nil {
			return err
		}
		return writeJSON(w, receipt)
	}
	rt.Keyed("POST /publish/{topic}", apikey.Publish, publish)
	rt.Keyed("POST /publish/{topic}/{subject...}", apikey.Publish, publish)
}
