package natsio

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// A stream's metadata records when the stream began to capture the subjects of a topic
// that was added later. docs/internals/formats.md describes the entry.
const (
	captureKey = "jetbridge.captured-after."
	// maxMetadataBytes is half of what the server accepts, so these entries never make an update fail.
	maxMetadataBytes = 64 << 10
)

// RecordCapture notes in config that the stream is about to capture root and the subjects
// below it for the first time. info must have been read before config is stored.
func RecordCapture(config *jetstream.StreamConfig, info *jetstream.StreamInfo, root string) {
	key, value := captureKey+root, fmt.Sprintf("%s %d", Epoch(info), Head(info))
	size := len(key) + len(value) + metadataBytes(*config)
	// An earlier entry is kept. It means that the subjects were captured before and then removed
	// from the configuration, so the stream may have had their messages since that entry.
	if _, ok := config.Metadata[key]; !ok && size <= maxMetadataBytes {
		config.Metadata[key] = value
	}
}

func metadataBytes(config jetstream.StreamConfig) (size int) {
	for key, value := range config.Metadata {
		size += len(key) + len(value)
	}
	return size
}

// CapturedAfter returns a sequence up to which the stream with this epoch never had a message on
// root or a subject below it. It returns 0 if [RecordCapture] left no entry that can be trusted.
func (s *Stream) CapturedAfter(ctx context.Context, epoch, root string) (uint64, error) {
	info, err := s.Info(ctx)
	if err != nil {
		return 0, err
	}
	var recordedIn string
	var seq uint64
	_, _ = fmt.Sscanf(info.Config.Metadata[captureKey+root], "%s %d", &recordedIn, &seq) // No entry leaves seq at 0.
	switch config := info.Config; {
	case recordedIn != epoch || Epoch(info) != epoch:
		return 0, nil // A stream that is created from a copied configuration has the old stream's entries.
	case seq > Head(info):
		return 0, nil // The stream was rolled back.
	case len(config.Sources) > 0 || config.SubjectTransform != nil:
		return 0, nil // Messages can get these subjects without being published to them.
	}
	for _, filter := range []string{root, root + ".>"} {
		if m, found, err := s.Next(ctx, 1, filter); err != nil || found && m.Seq <= seq {
			return 0, err
		}
	}
	return seq, nil
}
