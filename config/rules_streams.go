package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// setDefaults gives an item of [Config.Streams] the same defaults as [Config.Stream], but no name.
func (s *Stream) setDefaults() {
	*s = Default().Stream
	s.Name = ""
}

// checkStreams validates the streams, and where each topic is stored in them.
func (l *loader) checkStreams() {
	c := l.cfg
	l.checkStream(c.Stream, "stream")
	declared := map[string]Stream{c.Stream.Name: c.Stream}
	for i, s := range c.Streams {
		key := fmt.Sprintf("streams[%d]", i)
		_, repeated := declared[s.Name]
		l.require(s.Name != "", key, "needs a name")
		l.require(!repeated, key+".name", "declares %s a second time; stream and each item of streams need a name of their own", s.Name)
		l.checkStream(s, key)
		declared[s.Name] = s
	}

	for _, filter := range c.NATS.PreviousSubjects {
		l.require(filter == ">" || strings.HasSuffix(filter, ".>"), "nats.previous_subjects", `lists %.60q, but a filter is "app.>", or ">" for no prefix`, filter)
	}

	used, roots := map[string]bool{}, subject.Roots{}
	for i, t := range c.Topics {
		key := fmt.Sprintf("topics[%d]", i)
		s, ok := declared[c.StreamOf(t)]
		l.require(ok, key+".stream", "names %.60q, which is not declared; add it under streams, or check its case", t.Stream)
		used[s.Name] = true
		if t.NATSSubject != "" {
			key += ".nats_subject"
		}
		err := roots.Add(t.Name, cmp.Or(t.NATSSubject, subject.NewMap(s.SubjectPrefix, nil).ToNATS(t.Name, "")))
		l.require(err == nil, key, "must have NATS subjects of its own, but %v", err)
	}

	for i, s := range c.Streams {
		key := fmt.Sprintf("streams[%d]", i)
		for name := range declared {
			for _, suffix := range []string{"_STATE", "_INDEX", "_ACCESS", "_PROOFS"} {
				l.require(s.Name != name+suffix && name != s.Name+suffix, key+".name",
					"cannot be used beside %s, as the bridge names a stream of its own by adding %s to another's name", name, suffix)
			}
		}
		if !used[s.Name] {
			l.warn(key, "(%s) is not in use, as no topic has stream: %[1]s", s.Name)
		}
	}
}

func (l *loader) checkStream(s Stream, key string) {
	l.require(plainToken.MatchString(s.Name), key+".name", "must be 1 to 200 letters, digits, _ and -")
	if s.SubjectPrefix != "" {
		err := subject.Check(s.SubjectPrefix)
		l.require(err == nil, key+".subject_prefix", "must be a NATS subject such as app or acme.app, but %v", err)
		l.require(!strings.HasPrefix(s.SubjectPrefix, "$") && !strings.HasPrefix(s.SubjectPrefix, "_INBOX"),
			key+".subject_prefix", "may not start with $ or _INBOX, which NATS keeps for itself")
	}
	l.require(s.MaxAge == 0 || s.MaxAge >= 100*time.Millisecond, key+".max_age", "must be at least 100ms, or 0 for no bound")
	l.require(s.Replicas <= 1 || l.cfg.NATS.URL != "", key+".replicas", "must be 1 on the embedded server; set nats.url to a cluster for more")
	l.require(s.Replicas >= 1 && s.Replicas <= 5, key+".replicas", "must be from 1 to 5")
	l.require(s.FirstID <= event.MaxID, key+".first_id", "must be at most %d, the largest id", event.MaxID)
	for _, field := range []string{".max_age", ".max_bytes", ".max_msgs", ".first_id"} {
		if !s.Manage && l.isGiven(key+field) {
			l.warn(key+field, "is not in use, as %s.manage is false; set it on the stream itself", key)
		}
	}
}
