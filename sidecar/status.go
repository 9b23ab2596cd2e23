package sidecar

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

// status returns the source of /admin/status.
func (a *app) status() func(context.Context) httpapi.Status {
	var topics []httpapi.TopicStatus
	for _, t := range a.cfg.Topics {
		topics = append(topics, httpapi.TopicStatus{Name: t.Name, Reach: t.Reach, State: t.State || t.Presence, Stream: a.cfg.StreamOf(t)})
	}
	last := make([]atomic.Pointer[natsjs.StreamInfo], len(a.streams))
	return func(ctx context.Context) httpapi.Status {
		streams := make([]httpapi.StreamStatus, len(a.streams))
		var asking sync.WaitGroup
		for i, s := range a.streams {
			asking.Go(func() { streams[i] = a.streamStatus(ctx, s.Name, &last[i]) })
		}
		asking.Wait()
		stats := a.bridge.Stats()
		return httpapi.Status{
			Version:       a.opts.Version,
			StreamFigures: streams[0].StreamFigures,
			Connections:   stats.Connections,
			Subscriptions: stats.Subscriptions,
			Rejected:      stats.Rejected,
			Ready:         a.ready() == nil,
			Topics:        topics,
			Streams:       streams,
			Outbox:        a.outboxStatus(),
		}
	}
}

// streamStatus describes one stream. An operator needs that most during an outage, so
// it then uses last, which holds what NATS last said of the stream.
func (a *app) streamStatus(ctx context.Context, name string, last *atomic.Pointer[natsjs.StreamInfo]) httpapi.StreamStatus {
	feed, status := a.bridge.Feed(name), httpapi.StreamStatus{Name: name}
	if err := feed.Ready(); err != nil {
		status.Detail = err.Error()
	} else {
		status.Ready = true
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if stream, err := a.js.Stream(ctx, name); err == nil {
			last.Store(stream.CachedInfo())
		}
	}
	position := feed.Stats().Position
	status.Head, status.Epoch = position.ID, position.Epoch
	if info := last.Load(); info != nil {
		status.Head = max(status.Head, info.State.LastSeq)
		status.FirstID = max(info.State.FirstSeq, 1)
		status.Messages = info.State.Msgs
		status.Bytes = info.State.Bytes
		status.MaxAgeSeconds = info.Config.MaxAge.Seconds()
		status.MaxBytes = max(info.Config.MaxBytes, 0)
		status.MaxMsgs = max(info.Config.MaxMsgs, 0)
	}
	return status
}
