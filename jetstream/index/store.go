package index

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// maxSegments bounds the index, to the last 134 million ids.
	maxSegments = 4096
	// If the event stream has max_bytes, the index reserves that divided by bytesDivisor, between minBytes and maxBytes.
	bytesDivisor, minBytes, maxBytes = 16, 1 << 20, 1 << 30
)

// open creates the index's stream if need be, and keeps its max_age and replicas in step with the event stream's.
func (x *Index) open(ctx context.Context, epoch string, events jetstream.StreamConfig) (*jetstream.StreamInfo, error) {
	config := jetstream.StreamConfig{
		Name:        x.opts.Name + streamSuffix,
		Description: "Where each subject's messages are in the stream " + x.opts.Name + ". jetbridge builds it again if it is deleted.",
		Subjects:    []string{subjectOf(x.opts.Name, epoch)},
		Storage:     jetstream.FileStorage,
		Replicas:    events.Replicas,
		Placement:   events.Placement,
		MaxMsgs:     maxSegments * shards,
		Duplicates:  100 * time.Millisecond, // NATS's minimum, so that it is never above max_age
	}
	// The event stream has reserved its storage. Without a reservation of its own, the index could
	// use up the account's storage first, and NATS would then refuse the producers' messages.
	if events.MaxBytes > 0 {
		config.MaxBytes = min(max(events.MaxBytes/bytesDivisor, minBytes), maxBytes)
	}
	return x.stream.EnsureWithinRoom(ctx, config, func(found *jetstream.StreamConfig) error {
		if len(found.Subjects) != 1 || !strings.HasPrefix(found.Subjects[0], subjectOf(x.opts.Name, "")) {
			return errors.New("a stream of that name belongs to something else")
		}
		if found.MaxBytes <= 0 && config.MaxBytes > 0 {
			found.MaxBytes = config.MaxBytes
		}
		found.Subjects, found.MaxAge, found.Replicas = config.Subjects, events.MaxAge, events.Replicas
		return nil
	})
}

// append stores the next record, or fails with a conflict if another bridge has done so. A record that is
// too large to read back is stored empty, and readers leave its segment to NATS's search.
func (x *Index) append(ctx context.Context, e *extent, r record) error {
	data := r.encode()
	if int64(len(data)) > x.js.Conn().MaxPayload()/2 { // The leader sends it in base64.
		data = record{Version: r.Version, Epoch: r.Epoch, Number: r.Number}.encode()
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := x.js.Publish(ctx, subjectOf(x.opts.Name, e.epoch), data, jetstream.WithExpectLastSequence(e.nextSeq-1), jetstream.WithExpectStream(x.opts.Name+streamSuffix))
	if err == nil {
		e.next, e.nextSeq, e.kept = e.next+1, e.nextSeq+1, e.kept+1
	}
	return err
}

// trim removes the records below a number.
func (x *Index) trim(ctx context.Context, e *extent, below uint64) error {
	below = min(below, e.next)
	if e.kept <= e.next-below {
		return nil
	}
	e.kept = e.next - below
	return x.stream.Purge(ctx, "", e.seqOf(below))
}
