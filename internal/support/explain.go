package support

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/peers"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// The verdicts.
const (
	sent          = "sent"
	pending       = "pending"
	notInAudience = "not_in_audience"
	rejected      = "rejected"
	removed       = "removed"
	noSuchEvent   = "no_such_event"
	unknown       = "unknown"
)

// Explanation is the answer of GET /admin/explain.
type Explanation struct {
	Verdict string `json:"verdict"`
	Detail  string `json:"detail"`
	Page
}

// eventID names the event and the identity that are asked about.
type eventID struct {
	Identity string `json:"identity"`
	Topic    string `json:"topic"`
	ID       uint64 `json:"id"`
	// Epoch, unless empty, is that of the stream to which the id belongs.
	Epoch string `json:"epoch,omitzero"`
}

// Explain answers GET /admin/explain.
func (s *Service) Explain(ctx context.Context, query url.Values) (any, error) {
	asked, err := s.parseEventID(query)
	if err != nil {
		return nil, err
	}
	reading, cancel := context.WithTimeout(ctx, 2*peers.AnswerTimeout)
	defer cancel()
	stored, err := s.bridge.Feed(s.bridge.StreamOf(asked.Topic)).Inspect(reading, asked.ID)
	if err != nil {
		return nil, bridge.ErrUnavailable
	}
	verdict, detail := s.judgeMessage(asked, stored)
	q := question{List: &selection{Identity: asked.Identity, Limit: wire.DefaultLimit}}
	// During a deploy, another bridge's schema may accept what this one rejects.
	if verdict == "" || verdict == rejected {
		asked.Epoch = stored.Bounds.Epoch
		q.Event = &asked
	}
	all, err := s.exchange.Ask(ctx, q)
	if err != nil {
		return nil, err
	}
	var best finding
	for _, a := range all.Answered {
		best = stronger(best, a.Body.Finding)
	}
	switch {
	case best.Rank == written:
		verdict, detail = sent, best.Detail
	case best.Rank == waiting:
		verdict, detail = pending, best.Detail
	case verdict == "":
		verdict, detail = unknown, cmp.Or(best.Detail, "No bridge that answered remembers a connection of this identity.")
	}
	if len(lately(all.Missing)) > 0 && (verdict == unknown || verdict == pending) {
		detail += " A bridge that is missing may have sent the event."
	}
	return Explanation{verdict, detail, merge(all, wire.DefaultLimit)}, nil
}

func (s *Service) parseEventID(query url.Values) (asked eventID, err error) {
	if err := checkParameters(query, "identity", "topic", "id", "epoch"); err != nil {
		return asked, err
	}
	if asked.Identity, err = s.parseIdentity(query); err != nil {
		return asked, err
	}
	id, why := wire.ParseID("id", query.Get("id"))
	if why != nil {
		return asked, why
	}
	if asked.Topic, asked.Epoch = query.Get("topic"), query.Get("epoch"); asked.Topic == "" || id == nil {
		return asked, refusal.New(refusal.Invalid, "name the event with topic and id")
	}
	asked.ID = *id
	_, err = s.bridge.Catalog().Find(subject.Filter{Topic: asked.Topic})
	return asked, err
}

// judgeMessage returns the verdict that follows from the message alone, or "" if the identity could have received it.
func (s *Service) judgeMessage(asked eventID, stored bridge.Inspection) (verdict, detail string) {
	topic, err := s.bridge.Catalog().Find(subject.Filter{Topic: asked.Topic})
	switch b, e := stored.Bounds, stored.Event; {
	case err != nil:
		return noSuchEvent, fmt.Sprintf("There is no topic %s.", asked.Topic)
	case asked.Epoch != "" && asked.Epoch != b.Epoch:
		return unknown, fmt.Sprintf("The id is of another epoch. The stream has been replaced, and its epoch is now %s.", b.Epoch)
	case asked.ID > b.Last:
		return noSuchEvent, fmt.Sprintf("The newest id of stream %s is %d.", topic.Stream, b.Last)
	case asked.ID < max(b.Origin, 1):
		return noSuchEvent, fmt.Sprintf("Stream %s began at id %d.", topic.Stream, max(b.Origin, 1))
	case stored.NATSSubject == "":
		return removed, fmt.Sprintf("Retention, a purge or an erasure has removed message %d from stream %s. It may have been sent before that.", asked.ID, topic.Stream)
	case stored.Topic != asked.Topic:
		return noSuchEvent, fmt.Sprintf("Message %d is not of topic %s. Its NATS subject is %q.", asked.ID, asked.Topic, stored.NATSSubject)
	case e == nil:
		return rejected, fmt.Sprintf("The message fails validation: %v.", stored.Rejection)
	case !(access.Viewer{Identity: asked.Identity}).MaySee(e):
		return notInAudience, fmt.Sprintf("The event's Jetbridge-Audience header does not name this identity. It names %s.", quoteSome(e.Audience))
	case topic.OwnedBySubject && e.Subject != asked.Identity:
		return notInAudience, fmt.Sprintf("Topic %s is owned by subject, so the event is only for %q.", topic.Name, e.Subject)
	}
	return "", ""
}

// examine returns what this bridge's connections show about an event.
func (s *Service) examine(ctx context.Context, asked eventID) (best finding, _ error) {
	if asked.Identity == "" {
		return best, nil
	}
	// The connections are read before the event. A subscription passes over a removed event,
	// so its cursor is proof only for one that the stream still holds afterwards.
	connections := slices.Collect(s.bridge.Connections(asked.Identity, time.Time{}))
	if len(connections) == 0 {
		return best, nil
	}
	stream := s.bridge.StreamOf(asked.Topic)
	stored, err := s.bridge.Feed(stream).Inspect(ctx, asked.ID)
	if err != nil {
		return best, err
	}
	if verdict, detail := s.judgeMessage(asked, stored); verdict != "" {
		return finding{Rank: otherView, Detail: fmt.Sprintf("Bridge %s sees the event differently. %s", s.exchange.Self().Name, detail)}, nil
	}
	evidence := evidence{bridge: s.exchange.Self().Name, event: stored.Event, generation: s.bridge.Generation(stream)}
	for _, c := range connections {
		best = stronger(best, evidence.of(c))
	}
	return best, nil
}
