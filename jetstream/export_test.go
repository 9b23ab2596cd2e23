package jetstream

import (
	"context"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/jetstream/index"
)

// SearchReplicated reads one subject as if the stream had several replicas.
func SearchReplicated(ctx context.Context, l bridge.Log, subject string, after, through uint64) (bridge.Page, error) {
	return l.(*Stream).search(ctx, []string{subject}, natsio.Query{From: after + 1, MaxBytes: 1 << 20}, through, true)
}

// ShortenSegments lets a few messages fill many segments of the index.
func (s *Stream) ShortenSegments(ids uint64) {
	l := s
	l.index = index.New(l.js, index.Options{Name: l.opts.Name, Events: l.stream, Read: l.Read, Logger: l.opts.Logger, SegmentIDs: ids})
}
