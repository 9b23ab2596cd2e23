package sidecar

import (
	"log/slog"
	"slices"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/nats/dial"
	"github.com/jetbridge/jetbridge/internal/support"
	"github.com/jetbridge/jetbridge/jetstream/index"
)

func dialOptions(cfg *config.Config, logger *slog.Logger) dial.Options {
	n, streams := cfg.NATS, append([]config.Stream{cfg.Stream}, cfg.Streams...)
	return dial.Options{
		URL: n.URL, InboxPrefix: n.InboxPrefix,
		CredsFile: n.CredsFile, NKeyFile: n.NKeyFile, Token: n.Token, User: n.User, Password: n.Password,
		CAFile: n.TLS.CAFile, CertFile: n.TLS.CertFile, KeyFile: n.TLS.KeyFile,
		Optional: func(err error) string {
			switch {
			case support.IsDenied(err):
				return "/admin/connections and /admin/explain cannot ask other bridges; see the NATS permissions in the manual"
			case slices.ContainsFunc(streams, func(s config.Stream) bool { return index.IsDenied(err, s.Name) }):
				return "the subject index lacks a NATS permission; see those in the manual"
			}
			return ""
		},
		Logger: logger,
	}
}

// topicSubjects returns the NATS subjects to which producers publish. Only the bridge writes to a presence topic.
func topicSubjects(cfg *config.Config) (subjects []string) {
	for _, s := range declaredStreams(cfg) {
		for _, t := range s.topics {
			if !t.Presence {
				subjects = append(subjects, s.subjects.ToNATS(t.Name, ""), s.subjects.ToNATS(t.Name, ">"))
			}
		}
	}
	return subjects
}
