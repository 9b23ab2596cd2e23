package sidecar

import (
	"github.com/jetbridge/jetbridge/config"
)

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
