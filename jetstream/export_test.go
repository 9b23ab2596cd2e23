package jetstream

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/index"
	"github.com/jetbridge/jetbridge/internal/natsio"
	"github.com/jetbridge/jetbridge/internal/port"
)

// SearchReplicated reads one subject as if the stream had several replicas.
func SearchReplicated(ctx context.Context, l port.Log, subject string, after, through uint64) (port.Page, error) {
	return l.(*log).search(ctx, []string{subject}, natsio.Query{From: after + 1, MaxBytes: 1 << 20}, through, true)
}

// ShortenSegments lets a few messages fill many segments of the index.
func (s *Stream) ShortenSegments(ids uint64) {
	l := s.log
	l.index = index.New(l.js, index.Options{Name: l.opts.Name, Events: l.stream, Read: l.Read, Logger: l.opts.Logger, SegmentIDs: ids})
}
