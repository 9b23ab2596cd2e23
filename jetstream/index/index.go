// Package index keeps, beside an event stream, the ids of each subject's messages.
//
// NATS knows only the first and the last block that hold a subject, and searches all
// those between them. With the index, a read of a quiet subject loads only its own blocks.
//
// The ids are divided into segments of equal length, and the subjects into shards by their hash.
// The index's stream has one record for each shard of each segment. The writer is [Index.Run].
//
// The index is never needed for a correct answer. A reader checks what it takes from it
// against the event stream, and reads without it wherever it is missing or out of date.
// docs/internals/formats.md describes what is stored.
package index

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

const (
	streamSuffix   = "_INDEX"
	requestTimeout = 2 * time.Second
)

// Options describe the event stream.
type Options struct {
	Name   string
	Events *natsio.Stream
	// Read is [bridge.Log.Read] for the event stream.
	Read   func(ctx context.Context, after, through uint64) (bridge.Page, error)
	Logger *slog.Logger
	// SegmentIDs is the number of ids in a segment. Only tests set it, as the stored format assumes the default.
	SegmentIDs uint64
}

// Index is the index of one event stream. Any number of bridges may write it at once.
type Index struct {
	js     jetstream.JetStream
	opts   Options
	stream *natsio.Stream

	collector collector
	// extent is nil while there is no index to read.
	extent atomic.Pointer[extent]
	// wake tells the writer that a segment has ended, or that the index could not be read.
	wake     chan struct{}
	warnings rate.Sometimes
}

// New does no I/O.
func New(js jetstream.JetStream, opts Options) *Index {
	if opts.SegmentIDs == 0 {
		opts.SegmentIDs = segmentIDs
	}
	return &Index{
		js: js, opts: opts,
		stream:    natsio.NewStream(js, opts.Name+streamSuffix, requestTimeout),
		collector: collector{size: opts.SegmentIDs},
		wake:      make(chan struct{}, 1),
		warnings:  rate.Sometimes{Interval: time.Hour},
	}
}

// Through returns the last id that the index covers, as this bridge last saw it, or 0.
func (x *Index) Through() uint64 {
	if e := x.extent.Load(); e != nil && e.kept > 0 {
		return e.next / shards * x.opts.SegmentIDs
	}
	return 0
}

// IsDenied reports whether an error from the NATS connection is a missing permission for the index of a stream.
func IsDenied(err error, eventStream string) bool {
	return errors.Is(err, nats.ErrPermissionViolation) &&
		(strings.Contains(err.Error(), "."+eventStream+streamSuffix+`"`) || strings.Contains(err.Error(), subjectOf(eventStream, "")))
}

// subjectOf returns the NATS subject of an index's records. The subject includes the epoch, because
// messages from another JetStream domain arrive here too, and a stream there may have the same name.
func subjectOf(eventStream, epoch string) string {
	return "_JETBRIDGE." + eventStream + ".index." + epoch
}

// extent says which records the index's stream holds. Records are stored in the order of
// their numbers with none left out, so a record's NATS sequence follows from its number.
type extent struct {
	epoch string // of the event stream
	// next and nextSeq are the number and the sequence of the next record to be written.
	next, nextSeq uint64
	// kept is how many records before that are still stored.
	kept uint64
}

func (e *extent) holds(number uint64) bool { return number < e.next && e.next-number <= e.kept }

func (e *extent) seqOf(number uint64) uint64 { return e.nextSeq - (e.next - number) }
