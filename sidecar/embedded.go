package sidecar

import (
	"cmp"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// topicSubjects returns the NATS subjects to which producers publish.
func topicSubjects(cfg *config.Config) (subjects []string) {
	prefixes := map[string]string{"": cfg.Stream.SubjectPrefix, cfg.Stream.Name: cfg.Stream.SubjectPrefix}
	for _, s := range cfg.Streams {
		prefixes[s.Name] = s.SubjectPrefix
	}
	for _, t := range cfg.Topics {
		root := cmp.Or(t.NATSSubject, subject.NewMap(prefixes[t.Stream], nil).ToNATS(t.Name, ""))
		subjects = append(subjects, root, root+".>")
	}
	return subjects
}
