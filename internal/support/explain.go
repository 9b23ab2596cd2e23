package support

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/peers"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

const (
	// pongWait is how long a connection has to confirm an event while an operator waits.
	pongWait = 750 * time.Millisecond
	pongPoll = 25 * time.Millisecond
)

const toldTruncated = "Each subscription that would have got it is told truncated instead."

// Explanation is the answer of GET /admin/explain.
type Explanation struct {
	Verdict string `json:"verdict"`
	Detail  string `json:"detail"`
	// Advice is one sentence on what to do. Manual is the URL of the verdict's section in the docs.
	Advice string `json:"advice"`
	Manual string `json:"manual"`
	Page
}

// inquiry names the event and the identity that are asked about.
type inquiry struct {
	Identity string `json:"identity"`
	Topic    string `json:"topic"`
	ID       uint64 `json:"id"`
	// Epoch, unless empty, is that of the stream to which the id belongs.
	Epoch string `json:"epoch,omitzero"`
}

// Explain answers GET /admin/explain.
func (s *Service) Explain(ctx context.Context, query url.Values) (any, error) {
	asked, err := s.parseInquiry(query)
	if err != nil {
		return nil, err
	}
	reading, cancel := context.WithTimeout(ctx, 2*peers.AnswerTimeout)
	defer cancel()
	inspected, err := s.bridge.Feed(s.bridge.StreamOf(asked.Topic)).Inspect(reading, asked.ID)
	if err != nil {
		return nil, bridge.ErrUnavailable
	}
	verdict, detail := s.judgeMessage(asked, inspected)
	q := question{List: &selection{Identity: asked.Identity, Limit: wire.DefaultLimit}}
	// During a deploy, another bridge's schema may accept what this one rejects.
	if verdict == "" || verdict == rejected {
		asked.Epoch = inspected.Bounds.Epoch
		q.Event = &asked
	}
	answers, err := s.exchange.Ask(ctx, q)
	if err != nil {
		return nil, err
	}
	if q.Event != nil {
		e := evidence{finding: finding{Facts: facts{}}, message: inspected}
		if e.records, err = s.storedRecords(ctx, asked.Identity); err != nil {
			return nil, err
		}
		e.addRecords()
		for _, a := range answers.Answered {
			e.merge(a.Body.Finding)
		}
		// This bridge's rejection stands, unless another has sent the event or is about to.
		if verdict == "" || e.Facts.has(confirmed) || e.Facts.has(written) || e.Facts.has(waiting) {
			verdict, detail = e.judge(inspected.Stored, blindSpotOf(answers, e.Forgotten))
		}
	}
	return Explanation{verdict, detail, advice[verdict], manual + "#" + verdict, mergePages(answers, wire.DefaultLimit)}, nil
}

// blindSpotOf returns the blind spot that ends last.
func blindSpotOf(answers peers.Answers[answer], forgotten time.Time) blindSpot {
	spots := []blindSpot{
		{answers.CompleteFrom, "The bridges remember only what happened after " + when(answers.CompleteFrom, nil) + "."},
		{forgotten, "The bridges have forgotten connections from up to " + when(forgotten, nil) + "."},
	}
	for _, m := range answers.Missing {
		spot := blindSpot{m.LastSeen, "A bridge that is missing may have sent the event."}
		switch {
		case m.LastSeen.IsZero():
			// Nothing is known of it, so the blind spot covers every event so far.
			spot.until = time.Now().Add(listMissingFor)
		case m.Reason != peers.Stopped:
			// It may be running still, with its connections.
			spot.until = m.LastSeen.Add(listMissingFor)
		}
		spots = append(spots, spot)
	}
	return slices.MaxFunc(spots, func(a, b blindSpot) int { return a.until.Compare(b.until) })
}

// storedRecords returns those of an identity's records that this bridge's history lacks.
func (s *Service) storedRecords(ctx context.Context, identity string) (records []access.Record, _ error) {
	if s.opts.Records == nil {
		return nil, nil
	}
	listed, err := s.opts.Records(ctx, identity)
	known, _ := s.opts.History.of(identity)
	for _, l := range listed {
		if !slices.ContainsFunc(known, func(r access.Record) bool { return r.Key == l.Key && r.Seq == l.Seq }) {
			records = append(records, l.Record)
		}
	}
	return records, err
}

func (s *Service) parseInquiry(query url.Values) (asked inquiry, err error) {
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
func (s *Service) judgeMessage(asked inquiry, inspected bridge.Inspection) (verdict, detail string) {
	topic, err := s.bridge.Catalog().Find(subject.Filter{Topic: asked.Topic})
	switch b, e := inspected.Bounds, inspected.Event; {
	case err != nil:
		return noSuchEvent, fmt.Sprintf("There is no topic %s.", asked.Topic)
	case asked.Epoch != "" && asked.Epoch != b.Epoch:
		return removed, fmt.Sprintf("The id is of another epoch. The stream has been replaced, and its epoch is now %s.", b.Epoch)
	case asked.ID > b.Last:
		return noSuchEvent, fmt.Sprintf("The newest id of stream %s is %d.", topic.Stream, b.Last)
	case asked.ID < max(b.Origin, 1):
		return noSuchEvent, fmt.Sprintf("Stream %s began at id %d.", topic.Stream, max(b.Origin, 1))
	case inspected.NATSSubject == "":
		return removed, fmt.Sprintf("Retention, a purge or an erasure has removed message %d from stream %s. It may have been sent before that.", asked.ID, topic.Stream)
	case inspected.Topic != asked.Topic:
		return noSuchEvent, fmt.Sprintf("Message %d is not of topic %s. Its NATS subject is %q.", asked.ID, asked.Topic, inspected.NATSSubject)
	case inspected.Mark != nil && inspected.Mark.Kind == event.Lost:
		return lost, fmt.Sprintf("Message %d declares that a change was lost: %q. %s", asked.ID, inspected.Mark.Reason, toldTruncated)
	case inspected.Mark != nil:
		return noSuchEvent, fmt.Sprintf("Message %d is a producer's mark on topic %s, and no event.", asked.ID, asked.Topic)
	case e == nil && inspected.Loss:
		return rejected, fmt.Sprintf("The message fails validation: %v. %s", inspected.Rejection, toldTruncated)
	case e == nil:
		return rejected, fmt.Sprintf("The message fails validation: %v.", inspected.Rejection)
	case !(access.Viewer{Identity: asked.Identity}).MaySee(e):
		return notInAudience, fmt.Sprintf("The event's Jetbridge-Audience header does not name this identity. It names %s.", quoteSome(e.Audience))
	case topic.OwnedBySubject && e.Subject != asked.Identity:
		return notInAudience, fmt.Sprintf("Topic %s is owned by subject, so the event is only for %q.", topic.Name, e.Subject)
	}
	return "", ""
}

// examine returns what this bridge knows about an event and an identity. If an open connection has yet
// to confirm the event, it is pinged, so that the operator need not wait for its next regular ping.
func (s *Service) examine(ctx context.Context, asked inquiry) (finding, error) {
	e, err := s.gather(ctx, asked)
	if err != nil || !e.unanswered || e.Facts.has(confirmed) {
		return e.finding, err
	}
	s.bridge.Ping(asked.Identity)
	for deadline := time.Now().Add(pongWait); !e.Facts.has(confirmed) && time.Now().Before(deadline); {
		time.Sleep(pongPoll)
		for c := range s.bridge.Connections(asked.Identity, time.Time{}) {
			e.addConnection(c)
		}
	}
	return e.finding, nil
}

// gather collects this bridge's evidence, without waiting for any client.
func (s *Service) gather(ctx context.Context, asked inquiry) (e evidence, err error) {
	if asked.Identity == "" {
		return e, nil // The empty identity would select everyone's connections.
	}
	// The connections are read before the event. A subscription's cursor also passes removed events,
	// so it shows that an event was written only if the stream still holds the event afterwards.
	connections := slices.Collect(s.bridge.Connections(asked.Identity, time.Time{}))
	e.finding = finding{Facts: facts{}, Forgotten: s.bridge.Forgotten(asked.Identity)}
	if e.records, e.recordsFrom = s.opts.History.of(asked.Identity); len(connections)+len(e.records) == 0 {
		return e, nil
	}
	stream := s.bridge.StreamOf(asked.Topic)
	if e.message, err = s.bridge.Feed(stream).Inspect(ctx, asked.ID); err != nil {
		return e, errors.New("it cannot read the event from the stream; ask again")
	}
	if verdict, detail := s.judgeMessage(asked, e.message); verdict != "" && verdict != rejected {
		return e, errors.New("it sees the event differently. " + detail)
	}
	e.bridgeName, e.id, e.generation = s.exchange.Self().Name, asked.ID, s.bridge.Generation(stream)
	e.addRecords()
	for _, c := range connections {
		e.addConnection(c)
	}
	return e, nil
}
