package jetstream

import (
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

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
