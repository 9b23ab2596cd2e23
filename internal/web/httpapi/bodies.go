package httpapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

const (
	// A body of up to smallBody takes no more memory than its connection does, so it never waits.
	smallBody = 16 << 10
	// minBodiesBytes is the lowest that the limit on all larger bodies together can be.
	minBodiesBytes = 16 << 20
	// A larger body waits for up to maxWaitForRoom, and then has bodyTimeout to arrive.
	maxWaitForRoom, bodyTimeout = 20 * time.Second, 30 * time.Second
)

// bodies limits the request bodies of a route: each one, and those in memory together.
type bodies struct {
	each, total int64  // in bytes
	setting     string // the name of the setting that limits each body
	inMemory    *semaphore.Weighted
}

func newBodies(each int64, setting string) *bodies {
	total := max(minBodiesBytes, 2*each)
	return &bodies{each: each, total: total, setting: setting, inMemory: semaphore.NewWeighted(total)}
}

// read waits until there is room for the request's body, and reads it. Unless it fails,
// call done when the body is no longer used.
func (b *bodies) read(w http.ResponseWriter, r *http.Request) (body []byte, done func(), err error) {
	size := r.ContentLength
	if size < 0 {
		// A body of unknown length that is not small needs room for the largest.
		start, err := io.ReadAll(io.LimitReader(r.Body, smallBody+1))
		if err != nil {
			return nil, nil, unreadable(err)
		}
		if size = int64(len(start)); size > smallBody {
			size = b.each
		}
		r = r.WithContext(r.Context()) // This makes a copy, as net/http needs its own request to keep the original Body.
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(start), r.Body))
	}
	if size <= smallBody || size > b.each { // readBody refuses one that is too large without reading it.
		body, err = readBody(w, r, b.each, b.setting)
		return body, func() {}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), maxWaitForRoom)
	defer cancel()
	if b.inMemory.Acquire(ctx, size) != nil {
		return nil, nil, refusal.New(refusal.Full, "the limit of %d MiB for all request bodies at once is reached, so nothing was stored; try again", b.total>>20)
	}
	// This fails only for a writer with no connection, which has no deadline either.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	if body, err = readBody(w, r, b.each, b.setting); err != nil {
		b.inMemory.Release(size)
		return nil, nil, err
	}
	used := int64(len(body))
	b.inMemory.Release(size - used)
	return body, func() { b.inMemory.Release(used) }, nil
}
