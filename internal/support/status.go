package support

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

// StatusOptions say what the status describes, beside the bridge's own figures.
type StatusOptions struct {
	Version string
	// Streams are the names of the streams in use. The first is the default.
	Streams []string
	Topics  []bridge.Topic
	Ready   func() error
	// Postgres returns the status of the Postgres relay, or nil if there is none.
	Postgres func() any
}

// Status returns the function that makes the answer of /admin/status.
func Status(b *bridge.Bridge, js jetstream.JetStream, opts StatusOptions) func(context.Context) httpapi.Status {
	var topics []httpapi.TopicStatus
	for _, t := range opts.Topics {
		topics = append(topics, httpapi.TopicStatus{Name: t.Name, Reach: string(t.Reach), State: t.State || t.Presence, Stream: t.Stream})
	}
	lastInfo := make([]atomic.Pointer[jetstream.StreamInfo], len(opts.Streams))
	return func(ctx context.Context) httpapi.Status {
		streams := make([]httpapi.StreamStatus, len(opts.Streams))
		var asking sync.WaitGroup
		for i, name := range opts.Streams {
			asking.Go(func() { streams[i] = streamStatus(ctx, js, b.Feed(name), name, &lastInfo[i]) })
		}
		asking.Wait()
		stats := b.Stats()
		return httpapi.Status{
			Version:       opts.Version,
			StreamFigures: streams[0].StreamFigures,
			Connections:   stats.Connections,
			Subscriptions: stats.Subscriptions,
			Rejected:      stats.Rejected,
			Ready:         opts.Ready() == nil,
			Topics:        topics,
			Streams:       streams,
			Postgres:      opts.Postgres(),
		}
	}
}

// streamStatus describes one stream. An operator needs the description most during an outage,
// so it falls back on lastInfo, which holds what NATS last said of the stream.
func streamStatus(ctx context.Context, js jetstream.JetStream, feed *bridge.Feed, name string, lastInfo *atomic.Pointer[jetstream.StreamInfo]) httpapi.StreamStatus {
	status := httpapi.StreamStatus{Name: name}
	if err := feed.Ready(); err != nil {
		status.Detail = err.Error()
	} else {
		status.Ready = true
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if stream, err := js.Stream(ctx, name); err == nil {
			lastInfo.Store(stream.CachedInfo())
		}
	}
	position := feed.Stats().Position
	status.Head, status.Epoch = position.ID, position.Epoch
	if info := lastInfo.Load(); info != nil {
		status.Head = max(status.Head, info.State.LastSeq)
		status.FirstID = max(info.State.FirstSeq, 1)
		status.Messages = info.State.Msgs
		status.Bytes = info.State.Bytes
		status.MaxAgeSeconds = info.Config.MaxAge.Seconds()
		status.MaxBytes = max(info.Config.MaxBytes, 0) // NATS has -1 for no limit.
		status.MaxMsgs = max(info.Config.MaxMsgs, 0)
	}
	return status
}
