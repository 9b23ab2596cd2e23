package natsio

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// maxEpochs limits how many epochs a [Lifetime] remembers.
const maxEpochs = 16

// Lifetime is what is known of one stream: its epochs, and when it was last seen.
//
// On some servers a stream can get a new epoch without being replaced; see [EpochCanChange].
// A Lifetime tells that from a replacement. A replacement, even one from a copy of the
// configuration, is created and filled after the old stream was last seen.
type Lifetime struct {
	epochs []string  // oldest first
	seen   time.Time // by the server's clock
}

// ParseLifetime reads what [Lifetime.String] wrote. Any other text gives the zero Lifetime.
func ParseLifetime(text string) Lifetime {
	fields := strings.Fields(text)
	if len(fields) < 2 {
		return Lifetime{}
	}
	seen, err := time.Parse(time.RFC3339Nano, fields[0])
	if err != nil {
		return Lifetime{}
	}
	return Lifetime{fields[1:], seen}
}

func (l Lifetime) String() string {
	return l.seen.Format(time.RFC3339Nano) + " " + strings.Join(l.epochs, " ")
}

// HadEpoch reports whether the stream has had the epoch.
func (l Lifetime) HadEpoch(epoch string) bool { return slices.Contains(l.epochs, epoch) }

// Extend returns the lifetime of the stream that info describes. That continues l if it
// is the same stream.
func (l Lifetime) Extend(info *jetstream.StreamInfo) Lifetime {
	// The messages keep their timestamps when the creation time changes.
	if !l.includes(info.Created) && !l.includes(info.State.FirstTime) && !l.includes(info.State.LastTime) {
		l.epochs = nil
	}
	if !l.HadEpoch(Epoch(info)) {
		l.epochs = append(slices.Clone(l.epochs[max(len(l.epochs)+1-maxEpochs, 0):]), Epoch(info))
	}
	l.seen = info.TimeStamp
	return l
}

// includes reports whether t lies between the oldest epoch's creation and the last sighting.
func (l Lifetime) includes(t time.Time) bool {
	if len(l.epochs) == 0 {
		return false
	}
	created, err := strconv.ParseInt(l.epochs[0], 36, 64) // An epoch is a creation time; see [Epoch].
	return err == nil && !t.Before(time.Unix(0, created)) && !t.After(l.seen)
}
