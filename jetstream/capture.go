package jetstream

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/natsio"
)

// recordNewTopics notes the stream's head for each topic that cfg does not capture yet.
// The topic's state then knows that no earlier gap can have held its events.
func (l *log) recordNewTopics(ctx context.Context, cfg *jetstream.StreamConfig, topics []string) error {
	var info *jetstream.StreamInfo
	for _, topic := range topics {
		if l.captures(*cfg, topic) {
			continue
		}
		if info == nil {
			var err error
			if info, err = l.stream.Info(ctx); err != nil {
				return err
			}
		}
		// Another bridge may have added the topic since cfg was read.
		if !l.captures(info.Config, topic) {
			natsio.RecordCapture(cfg, info, l.natsSubject(topic, ""))
		}
	}
	return nil
}
