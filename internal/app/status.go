package app

import (
	"context"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/httpapi"
)

// status returns the source of /admin/status. An operator needs it most during an
// outage, so it then answers with what it last learned of the stream.
func (a *app) status() func(context.Context) httpapi.Status {
	var topics []httpapi.TopicStatus
	for _, t := range a.cfg.Topics {
		topics = append(topics, httpapi.TopicStatus{Name: t.Name, Reach: t.Reach, State: t.State})
	}
	var last atomic.Pointer[natsjs.StreamInfo]
	return func(ctx context.Context) httpapi.Status {
		ready := a.ready() == nil
		if ready {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			if stream, err := a.js.Stream(ctx, a.cfg.Stream.Name); err == nil {
				last.Store(stream.CachedInfo())
			}
		}
		stats := a.hub.Stats()
		status := httpapi.Status{
			Version:       a.opts.Version,
			Head:          stats.Position.ID,
			Epoch:         stats.Position.Epoch,
			Connections:   stats.Connections,
			Subscriptions: stats.Subscriptions,
			Rejected:      stats.Rejected,
			Ready:         ready,
			Topics:        topics,
		}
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
}
