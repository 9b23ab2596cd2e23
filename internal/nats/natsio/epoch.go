package natsio

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// PinKey, in a replicated stream's metadata, holds the pin: the stream's epoch and the name of its Raft
// group. A pin keeps the epoch fixed on servers that can change a stream's creation time. NATS picks
// the group's name at random for each new stream, so a pin in a copied configuration is ignored.
const PinKey = "jetbridge.epoch"

// Epoch identifies a stream by its creation time, which it takes from the pin (see [PinKey]) or else
// from the server. A stream that is deleted and created again gets a new epoch.
func Epoch(info *jetstream.StreamInfo) string {
	return cmp.Or(pinnedEpoch(info.Config, info.Cluster), strconv.FormatInt(info.Created.UnixNano(), 36))
}

// EpochCanChange reports whether the stream can get a new epoch without being replaced.
func EpochCanChange(info *jetstream.StreamInfo) bool {
	return VersionOf(info.Config).ForgetsCreated() && pinnedEpoch(info.Config, info.Cluster) == ""
}

// MissingPin returns the value of [PinKey] that would keep the stream's epoch from changing.
// It is empty if the stream needs none, or has only one replica and so no Raft group.
func MissingPin(info *jetstream.StreamInfo) string {
	if !EpochCanChange(info) || info.Cluster == nil || info.Cluster.RaftGroup == "" {
		return ""
	}
	return Epoch(info) + " " + info.Cluster.RaftGroup
}

// PinEpoch adds the missing pin to config, unless another bridge has added one since info was read.
func PinEpoch(config *jetstream.StreamConfig, info *jetstream.StreamInfo) {
	if pin := MissingPin(info); pin != "" && pinnedEpoch(*config, info.Cluster) == "" {
		config.Metadata[PinKey] = pin
	}
}

func pinnedEpoch(config jetstream.StreamConfig, cluster *jetstream.ClusterInfo) string {
	epoch, group, _ := strings.Cut(config.Metadata[PinKey], " ")
	// An operator may have written the entry, and an epoch goes into URLs and the ids of Server-Sent Events.
	created, err := strconv.ParseInt(epoch, 36, 64)
	if err != nil || created <= 0 || group == "" || cluster == nil || cluster.RaftGroup != group {
		return ""
	}
	return strconv.FormatInt(created, 36)
}
