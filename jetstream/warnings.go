package jetstream

import (
	"cmp"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
)

// logStream logs what the stream captures, and what is likely to surprise.
func (l *Stream) logStream(info *jetstream.StreamInfo, spec bridge.Spec) {
	cfg, bounds, logger := info.Config, boundsOf(info), l.opts.Logger
	logger.Info("following the stream", "subjects", strings.Join(cfg.Subjects, " "), "head", bounds.Last, "epoch", bounds.Epoch,
		"max_age", cfg.MaxAge.String(), "max_bytes", max(cfg.MaxBytes, 0))
	if l.opts.Adopt {
		l.warnAboutAdopted(cfg)
	} else if cfg.MaxBytes <= 0 && l.opts.MaxBytes == 0 && l.opts.DefaultMaxBytes > 0 {
		logger.Warn("the stream was created without max_bytes, so events can fill the store and leave no room for revocations and state; set stream.max_bytes")
	}
	// Among several streams, one with a short age is there on purpose.
	if cfg.MaxAge > 0 && cfg.MaxAge < 24*time.Hour && len(l.siblings) == 0 {
		logger.Warn("the stream keeps events for under 24h, so subscribers who stay away longer are truncated", "max_age", cfg.MaxAge)
	}
	if limit := l.nc.MaxPayload(); limit < int64(spec.MaxEventBytes) {
		logger.Warn("the NATS server's max_payload is below limits.max_event_bytes", "max_payload", limit)
	}
	if cfg.Duplicates > 0 && cfg.Duplicates < min(duplicateWindow, cmp.Or(cfg.MaxAge, duplicateWindow)) {
		logger.Warn("the stream's duplicate window is under 2m, so a later retry of a publish is stored again", "duplicate_window", cfg.Duplicates)
	}
	l.logVersion(info)
	if hasOtherSubjects(cfg) {
		return
	}
	for _, topic := range l.uncaptured(cfg, spec.Topics) {
		logger.Warn("the stream captures no subject of this topic; check stream.subject_prefix, and the topic's stream and nats_subject", "topic", topic, "needs", l.natsSubject(topic, ">"))
	}
}

// logVersion warns of what the server that holds the stream lacks or gets wrong.
func (l *Stream) logVersion(info *jetstream.StreamInfo) {
	version := natsio.VersionOf(info.Config)
	logger := l.opts.Logger.With("version", version)
	if !version.HasAtomicBatches() {
		logger.Warn("POST /publish will refuse arrays, which need NATS 2.12")
	} else if !version.HasIDsInBatches() {
		logger.Warn("POST /publish will refuse arrays with an Idempotency-Key, which need NATS 2.12.1")
	}
	if version.DeadlocksOnBatch() {
		logger.Warn("catching up is slower, because a batched read could hang this NATS server; upgrade it to 2.12.3 or later")
	}
	if version.PurgesAtRestart() && beginsAtFirstSeq(info.Config, info.State) {
		logger.Error("this NATS server will delete the stream's messages when it restarts, because the stream has first_seq; upgrade it to 2.11.2 or later")
	}
	if pin := natsio.MissingPin(info); pin != "" {
		logger.Warn("before 2.14.10, the nodes of a NATS cluster can disagree on when a stream was created; subscribers are then told truncated though nothing was lost. To prevent that, add this entry to the stream's metadata",
			"key", natsio.PinKey, "value", pin)
	} else if natsio.EpochCanChange(info) {
		// The epoch cannot be pinned, as there is no Raft group to name in the pin. Without that
		// name, a stream created from a copy of the configuration would pass for the old one.
		logger.Warn("before 2.14.10, NATS can forget when a stream with one replica was created, at a restart; subscribers are then told truncated though nothing was lost")
	}
}

// warnAboutAdopted logs the settings of an adopted stream that subscribers will notice.
func (l *Stream) warnAboutAdopted(cfg jetstream.StreamConfig) {
	var causes []string
	if cfg.MaxMsgsPerSubject > 0 && !cfg.DiscardNewPerSubject {
		causes = append(causes, "max_msgs_per_subject")
	}
	if cfg.AllowMsgTTL {
		causes = append(causes, "allow_msg_ttl")
	}
	if cfg.AllowRollup {
		causes = append(causes, "allow_rollup_hdrs")
	}
	if len(causes) > 0 {
		l.opts.Logger.Warn("the stream can remove messages from its middle, and each such gap can cause truncated and incomplete state on any of its topics; "+
			"give the topics that need these settings a stream of their own", "settings", strings.Join(causes, " "))
	}
	if cfg.Storage == jetstream.MemoryStorage {
		l.opts.Logger.Warn("the stream is kept in memory, so after a restart of NATS it can use its ids again under the same epoch; " +
			"a subscriber that resumes without a proof is not told of that; use file storage")
	}
}
