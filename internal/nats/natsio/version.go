package natsio

import (
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// Version is that of a nats-server, such as "2.12.3". It is empty before 2.11.
type Version string

// VersionOf returns the version of the server that gave a stream's configuration.
// The connection's own version says nothing about it: that may be a leaf node's.
func VersionOf(config jetstream.StreamConfig) Version {
	return Version(config.Metadata["_nats.ver"])
}

// Before reports whether v is older than 2.minor.patch.
func (v Version) Before(minor, patch int) bool {
	var have [3]int
	_, _ = fmt.Sscanf(string(v), "%d.%d.%d", &have[0], &have[1], &have[2]) // What is missing counts as 0.
	return slices.Compare(have[:], []int{2, minor, patch}) < 0
}

// HasAtomicBatches reports whether the server stores a transaction all or nothing. An older
// one ignores the batch headers, and stores the messages one by one.
func (v Version) HasAtomicBatches() bool { return !v.Before(12, 0) }

// HasIDsInBatches reports whether a message of an atomic batch may have a Nats-Msg-Id.
func (v Version) HasIDsInBatches() bool { return !v.Before(12, 1) }

// PurgesAtRestart reports whether a restart empties a stream whose oldest message has
// the sequence that its configuration names as first_seq.
func (v Version) PurgesAtRestart() bool { return v.Before(11, 2) }

// ForgetsCreated reports whether a stream's creation time can change. On a single server
// it becomes the time of a restart, if an update and another restart follow. A cluster
// logs a repeated request to create the stream with a new time, which each node takes when it restarts.
func (v Version) ForgetsCreated() bool { return v.Before(14, 10) }

// DropsWhatNoLongerFits reports whether the server may fail to load a stream whose max_bytes is
// over its storage limit. By default that limit follows the free disk at each start.
func (v Version) DropsWhatNoLongerFits() bool {
	return v.Before(12, 15) || !v.Before(14, 0) && v.Before(14, 10)
}

// DeadlocksOnBatch reports whether a batched Direct Get at the same time as a publish can hang the server.
func (v Version) DeadlocksOnBatch() bool { return !v.Before(12, 0) && v.Before(12, 3) }
