package sidecar

import (
	"cmp"
	"slices"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/jetstream"
)

// stream is a declared stream with the topics that it holds.
type stream struct {
	config.Stream
	topics   []config.Topic
	subjects *subject.Map
	log      *jetstream.Stream
}

// declaredStreams returns the streams of the settings, in their order.
func declaredStreams(cfg *config.Config) (streams []stream) {
	for _, settings := range append([]config.Stream{cfg.Stream}, cfg.Streams...) {
		s, roots := stream{Stream: settings}, subject.Roots{}
		for _, t := range cfg.Topics {
			if cfg.StreamOf(t) != s.Name {
				continue
			}
			s.topics = append(s.topics, t)
			if t.NATSSubject != "" {
				roots[t.Name] = t.NATSSubject
			}
		}
		s.subjects = subject.NewMap(s.SubjectPrefix, roots)
		streams = append(streams, s)
	}
	return streams
}

// newLogs sets a.streams to the streams that hold a topic, and returns their logs.
func (a *assembly) newLogs() ([]bridge.Stream, error) {
	declared := declaredStreams(a.cfg)
	a.streams = slices.DeleteFunc(slices.Clone(declared), func(s stream) bool { return len(s.topics) == 0 })
	var logs []bridge.Stream
	for i, s := range a.streams {
		log, err := jetstream.New(a.nc, a.streamOptions(s))
		if err != nil {
			return nil, err
		}
		log.SetSiblings(a.siblingsOf(s, declared))
		a.streams[i].log = log
		logs = append(logs, bridge.Stream{Name: s.Name, Log: log})
	}
	return logs, nil
}

// streamOptions returns the options of s. A limit that the user chose applies to an existing stream
// too. Any other limit is only the default for a new stream.
func (a *assembly) streamOptions(s stream) jetstream.Options {
	opts := jetstream.Options{
		Name:             s.Name,
		Domain:           a.cfg.NATS.Domain,
		SubjectPrefix:    s.SubjectPrefix,
		PreviousSubjects: a.cfg.NATS.PreviousSubjects,
		Adopt:            !s.Manage,
		DefaultMaxAge:    s.MaxAge,
		DefaultMaxBytes:  s.MaxBytes,
		DefaultReplicas:  a.cfg.Stream.Replicas,
		FirstID:          s.FirstID,
		Index:            s.Index,
		Logger:           a.logger,
	}
	chosen := a.cfg.ChosenLimits(s.Name)
	if chosen.MaxAge {
		opts.MaxAge = cmp.Or(s.MaxAge, jetstream.Unlimited)
	}
	if chosen.MaxBytes {
		opts.MaxBytes = cmp.Or(s.MaxBytes, jetstream.Unlimited)
	}
	if chosen.MaxMsgs {
		opts.MaxMsgs = cmp.Or(s.MaxMsgs, jetstream.Unlimited)
	}
	if chosen.Replicas {
		opts.Replicas = s.Replicas
	}
	return opts
}

// siblingsOf describes the other streams to the log of s. Those that hold no topic count
// too, as their last topic may just have been moved away.
func (a *assembly) siblingsOf(s stream, declared []stream) (siblings []jetstream.Sibling) {
	declaredEarlier := true
	for _, other := range declared {
		if other.Name == s.Name {
			declaredEarlier = false
			continue
		}
		inUse := len(other.topics) > 0
		siblings = append(siblings, jetstream.Sibling{
			Name: other.Name, Managed: other.Manage, Subjects: other.subjects, InUse: inUse,
			// A stream whose size is set in the settings goes first, as a default size is a part of what is left.
			ReservesFirst: inUse && other.Manage && (declaredEarlier || a.cfg.ChosenLimits(other.Name).MaxBytes),
			DefaultSize:   !a.cfg.ChosenLimits(other.Name).MaxBytes,
			Followed:      func() bool { return inUse && a.bridge.Feed(other.Name).Ready() == nil },
		})
	}
	return siblings
}
