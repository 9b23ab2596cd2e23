package jetstream

import "github.com/jetbridge/jetbridge/internal/index"

// ShortenSegments lets a few messages fill many segments of the index.
func (s *Stream) ShortenSegments(ids uint64) {
	l := s.log
	l.index = index.New(l.js, index.Options{Name: l.opts.Name, Events: l.stream, Read: l.Read, Logger: l.opts.Logger, SegmentIDs: ids})
}
