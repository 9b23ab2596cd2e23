package jetstream

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// originKey, in a stream's metadata, holds the stream's first id once preventPurge has lowered first_seq.
const originKey = "jetbridge.first-id"

// originOf returns the first id that the stream had or will have.
func originOf(info *jetstream.StreamInfo) uint64 {
	first := info.Config.FirstSeq
	// A stream that was created from a copy of the configuration has the entry too, but begins at first_seq.
	if info.Config.Metadata[originKey] == strconv.FormatUint(first+1, 10) && info.State.FirstSeq > first {
		return first + 1
	}
	return max(first, 1)
}

// beginsAtFirstSeq reports whether the stream still begins at the first_seq of its configuration.
func beginsAtFirstSeq(cfg jetstream.StreamConfig, state jetstream.StreamState) bool {
	return cfg.FirstSeq > 0 && state.FirstSeq <= cfg.FirstSeq
}

// preventPurge lowers first_seq by one, on a server that would otherwise empty the stream
// at its next restart. The ids do not change, as first_seq only matters to a new stream.
func (l *Stream) preventPurge(ctx context.Context, cfg *jetstream.StreamConfig) error {
	info, err := l.stream.RecentInfo(ctx)
	if err != nil || !beginsAtFirstSeq(*cfg, info.State) {
		return err
	}
	delete(cfg.Metadata, originKey) // If it is there, the configuration was copied from another stream.
	if natsio.VersionOf(*cfg).PurgesAtRestart() {
		cfg.Metadata[originKey] = strconv.FormatUint(cfg.FirstSeq, 10)
		cfg.FirstSeq--
	}
	return nil
}
