package sidecar

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/jetbridge/jetbridge/config"

	"github.com/jetbridge/jetbridge/bridge"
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

// streamName returns the name of a topic's stream.
func streamName(cfg *config.Config, t config.Topic) string { return cmp.Or(t.Stream, cfg.Stream.Name) }

// declaredStreams returns the streams of the settings, in their order. Settings that a
// program has built have not been through config.Load, so the names are checked here too.
func declaredStreams(cfg *config.Config) ([]stream, error) {
	var streams []stream
	declared := map[string]bool{}
	for _, settings := range append([]config.Stream{cfg.Stream}, cfg.Streams...) {
		if declared[settings.Name] || settings.Name == "" {
			return nil, fmt.Errorf("each stream needs a name of its own, and %q is not one", settings.Name)
		}
		declared[settings.Name] = true
		s, roots := stream{Stream: settings}, subject.Roots{}
		for _, t := range cfg.Topics {
			if streamName(cfg, t) != s.Name {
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
	for _, t := range cfg.Topics {
		if !declared[streamName(cfg, t)] {
			return nil, fmt.Errorf("topic %s: there is no stream %.60q", t.Name, t.Stream)
		}
	}
	return streams, nil
}

// newSources sets a.streams to the streams that hold a topic, and returns their logs.
func (a *app) newSources() ([]bridge.Stream, error) {
	declared, err := declaredStreams(a.cfg)
	if err != nil {
		return nil, err
	}
	a.streams = slices.DeleteFunc(slices.Clone(declared), func(s stream) bool { return len(s.topics) == 0 })
	var sources []bridge.Stream
	for i, s := range a.streams {
		log, err := jetstream.New(a.nc, jetstream.Options{
			Name:             s.Name,
			Domain:           a.cfg.NATS.Domain,
			SubjectPrefix:    s.SubjectPrefix,
			Adopt:            !s.Manage,
			MaxAge:           s.MaxAge,
			MaxBytes:         s.MaxBytes,
			MaxMsgs:          s.MaxMsgs,
			Replicas:         s.Replicas,
			FirstID:          s.FirstID,
			FirstIDFromClock: s.FirstID == 0,
			Index:            s.Index,
			Logger:           a.logger,
		})
		if err != nil {
			return nil, err
		}
		log.SetPeers(a.peersOf(s, declared))
		a.streams[i].log = log
		sources = append(sources, bridge.Stream{Name: s.Name, Log: log})
	}
	return sources, nil
}

// peersOf describes the other streams to the log of s. Those that hold no topic count
// too, as their last topic may just have been moved away.
func (a *app) peersOf(s stream, declared []stream) (peers []jetstream.Peer) {
	for _, other := range declared {
		if other.Name == s.Name {
			continue
		}
		peer := jetstream.Peer{Name: other.Name, Managed: other.Manage, Subjects: other.subjects, Followed: func() bool {
			return len(other.topics) > 0 && a.bridge.Feed(other.Name).Ready() == nil
		}}
		peers = append(peers, peer)
	}
	return peers
}
