package client

import (
	"encoding/json"
	"slices"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// frame is a message of the Kiosk framing.
type frame struct {
	Type, Identifier             string          // Type is empty if the frame carries a Message.
	Epoch, Who                   string          // of a welcome
	Code, Reason, Detail, Stream string          // of a reject_subscription or a disconnect, whose Reason is a code
	Cursor                       uint64          // of a commit
	Proof                        string          // of a commit
	Message                      json.RawMessage // an event or a notice
}

// socketReader handles the frames of one socket. It holds events and notices until the next
// commit, because the commit has the proof for their cursors. If the socket ends first, the next
// socket gets them again.
type socketReader struct {
	*subscriptionLoop
	epoch string
	held  []delivery
	// lastID is the id of the latest event. An event that matches two targets comes twice in a row.
	lastID uint64
	// caughtUp is true once the replay is over. Until then a commit's cursor may be ahead of the replay, so Since must not move to it.
	// The targets share one cursor, so they all catch up together.
	caughtUp bool
	// subscribed is true once the bridge has accepted the targets, and logged once the first commit after that has reported it.
	subscribed, logged bool
}

// delivery is an event, or a notice with the error ErrTruncated.
type delivery struct {
	Event
	err error
}

func (s *socketReader) handle(data []byte) error {
	var f frame
	if err := json.Unmarshal(data, &f); err != nil {
		return notABridge(err)
	}
	switch f.Type {
	case "welcome":
		s.epoch = f.Epoch
		return s.client.credential.checkWho(f.Who)
	case "reject_subscription":
		var filter subject.Filter
		_ = json.Unmarshal([]byte(f.Identifier), &filter) // The reason is useful even without the target.
		return &Error{Code: f.Code, Detail: f.Reason, Target: filter.Target(), Stream: f.Stream}
	case "disconnect":
		return &Error{Code: f.Reason, Detail: f.Detail}
	case "caught_up":
		s.caughtUp = true
	case "commit":
		return s.commit(f.Cursor, f.Proof)
	case "":
		return s.hold(f.Message)
	}
	return nil
}

// hold keeps an event or a truncated notice for the next commit, and handles the other notices at once.
func (s *socketReader) hold(data []byte) error {
	var m message
	if err := json.Unmarshal(data, &m); err != nil {
		return notABridge(err)
	}
	switch m.Type {
	case "unsubscribed":
		return &Error{Code: "forbidden", Detail: "access was withdrawn", Target: m.Topic}
	case "subscribed":
		if s.subscribed = true; m.Truncated {
			// After a rollback, the events above the head no longer exist, and their ids come again.
			s.held, s.lastID = slices.DeleteFunc(s.held, func(d delivery) bool { return d.err == nil && d.ID > m.Head }), 0
			s.held = append(s.held, delivery{Event{ID: m.Head, Topic: m.Topic, Subject: m.Subject, JSON: data}, ErrTruncated})
		}
	case "":
		e, err := m.event(data)
		if err != nil {
			return notABridge(err)
		}
		if e.ID != s.lastID {
			s.held, s.lastID = append(s.held, delivery{Event: e}), e.ID
		}
	}
	return nil
}

// commit yields what is held, and moves the cursor to id if the replay is over.
// A truncated notice does not move the cursor, so a caller that stops at one gets it again on resuming.
func (s *socketReader) commit(id uint64, proof string) error {
	if s.subscribed && !s.logged {
		s.logged, s.retries = true, s.client.newRetries()
		s.client.opts.Logger.Info("following", "targets", s.Targets, "head", id)
	}
	held := s.held
	s.held = nil
	for _, d := range held {
		if d.Cursor = s.Since; d.err == nil {
			d.Cursor = cursorOf(s.epoch, d.ID, proof)
		}
		if err := s.deliver(d); err != nil {
			return err
		}
	}
	if !s.caughtUp {
		return nil
	}
	return s.moveTo(cursorOf(s.epoch, id, proof))
}
