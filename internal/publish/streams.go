package publish

import "github.com/nats-io/nats.go/jetstream"

// NewForStreams returns a publisher for each of several streams, by the stream's name. They
// share the limit on batches in flight. Each keeps one batch of that limit for itself,
// so a stream that does not answer cannot hold up the others.
func NewForStreams(js jetstream.JetStream, streams []Options) map[string]*Publisher {
	var shared chan struct{}
	if spare := maxBatches - len(streams); spare > 0 {
		shared = make(chan struct{}, spare)
	}
	group := map[string]*Publisher{}
	for _, opts := range streams {
		p := New(js, opts)
		p.batches, p.sharedBatches = make(chan struct{}, 1), shared
		group[opts.Stream] = p
	}
	return group
}
