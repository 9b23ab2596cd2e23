package sidecar

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/publish"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

// mountPublish wires publishing over HTTP.
func (a *assembly) mountPublish() {
	var streams []publish.Options
	for _, s := range a.streams {
		streams = append(streams, publish.Options{
			Stream: s.Name, Subjects: s.subjects, Check: a.bridge.Catalog().Check,
			MaxBatch: a.cfg.Limits.MaxPublishBatch, MaxMessageBytes: a.cfg.Limits.MaxEventBytes,
		})
	}
	publishers := publish.NewForStreams(a.js, streams)
	a.router.MountPublish(httpapi.Publishing{
		MaxBytes: a.cfg.Limits.MaxPublishBytes,
		Publish: func(ctx context.Context, p httpapi.Publication) (httpapi.Receipt, error) {
			receipt, err := publishers[a.bridge.StreamOf(p.Topic)].Publish(ctx, publish.Request(p))
			return httpapi.Receipt(receipt), err
		},
		ErrNotJSON: publish.ErrNotJSON,
	})
}
