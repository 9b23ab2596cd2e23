package bridge

import (
	"context"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// Subscription is a filter that a reader has asked for. Use each in only one [Request].
type Subscription struct {
	subject.Filter
	// Name, unless empty, is how the reader refers to the subscription. It is sent
	// with each event, so it counts towards the size of a batch.
	Name string

	permit *access.Permit // its Filter is the one that is served, which may be narrower than the one asked for
	group  *group         // nil until the subscription begins
	places [2]int         // its index in each of its two [lists] of the feed's subscribers
	// after is an id up to which the subscription has had its events. Its group may be further back.
	after uint64
	// reported is the id up to which holes and losses need no notice, as an earlier one covered them.
	reported uint64
	// lastLossNoticeAt is when it was last told of a loss.
	lastLossNoticeAt time.Time

	stats    *TopicStats // of its topic; set once, when the subscription begins
	progress progress
	ending   *ending // nil while the subscription lasts
}

// matches reports whether an event or a loss is one of the subscription's.
func (sub *Subscription) matches(e *entry) bool {
	f := &sub.permit.Filter // A replay asks this of every event, so the common case comes first.
	exact := !f.Pattern && e.Subject == f.Subject && e.Topic == f.Topic
	return (exact || e.concerns(*f)) && (e.Audience == nil || sub.group.session.viewer.MaySee(&e.Event))
}

// misses reports whether the subscription has yet to be told of a loss.
func (sub *Subscription) misses(loss *entry) bool { return loss.ID > sub.reported && sub.matches(loss) }

// size is what the subscription's copy of an event counts for in a queue or a batch.
func (sub *Subscription) size(e *entry) int { return len(e.JSON) + len(sub.Name) }

// Request asks for subscriptions that share one cursor, so that their events are merged in id order.
type Request struct {
	Subs []*Subscription
	Resume
	// AllOrNone makes the refusal of one subscription the error of the whole request.
	// Otherwise it is queued as a Refused item, and the others go on.
	AllOrNone bool
	// SafeHead is for a reader that takes the head in a Subscribed item as its cursor at once. If a replay
	// is to come and the item is not truncated, it then gives Since as the head, so the reader skips nothing.
	SafeHead bool
}

// Subscribe authorizes the subscriptions, finds where they start, and queues their
// Subscribed items. An error concerns them all.
func (s *Session) Subscribe(ctx context.Context, r Request) (err error) {
	// Memory is reserved for all the subscriptions, and given back for those that do not begin.
	unused := 0
	for _, sub := range r.Subs {
		unused += sub.memory()
	}
	if err := s.Reserve(unused); err != nil {
		return err
	}
	defer func() {
		for _, sub := range r.Subs {
			if sub.stats != nil { // It has begun. Its group would show that too, but changes under the lock.
				unused -= sub.memory()
			} else if sub.permit != nil {
				s.lease.Release(sub.permit)
			}
		}
		if unused > 0 {
			s.Release(unused)
		}
		if err != nil && r.AllOrNone && ctx.Err() == nil {
			s.noteRefusedTogether(r.Subs)
		}
	}()
	f := s.feed
	f.mu.Lock()
	atArrival, room := f.cursorAtPosition(), f.bridge.opts.MaxSubscriptions-s.subCount
	f.mu.Unlock()

	allowed, err := s.authorize(ctx, r, room)
	if err != nil || len(allowed) == 0 {
		return err
	}
	// The log is consulted without the lock, so the stream may be replaced or rolled back meanwhile.
	for {
		start, err := f.seek(ctx, r.Resume)
		if err != nil {
			return err
		}
		f.mu.Lock()
		if f.inGeneration(start.cursor) {
			defer f.mu.Unlock()
			// The stream restarted after the request came, so Since may now name another message.
			if r.Since != nil && !f.inGeneration(atArrival) {
				start = startingPoint{Truncated: CauseOtherEpoch}
			}
			return s.add(allowed, start, r)
		}
		f.mu.Unlock()
	}
}

// authorize gets a permit for each subscription that may be served, and returns those.
// room is how many more subscriptions the session may have.
func (s *Session) authorize(ctx context.Context, r Request, room int) (allowed []*Subscription, err error) {
	for _, sub := range r.Subs {
		if len(allowed) >= room {
			err = refusal.New(refusal.TooLarge, "limits.max_subscriptions (%d) is reached", s.feed.bridge.opts.MaxSubscriptions)
		} else if err = s.feed.checkTopic(sub.Topic); err == nil {
			sub.permit, err = s.lease.Authorize(ctx, sub.Filter)
		}
		if err == nil {
			allowed = append(allowed, sub)
			continue
		}
		switch why := refusal.From(err); why.Code {
		case refusal.Invalid, refusal.UnknownTopic, refusal.Forbidden, refusal.TooLarge: // These concern only this subscription.
			if !r.AllOrNone {
				s.Refuse(sub, why)
				continue
			}
		}
		return nil, err
	}
	return allowed, nil
}

// admit makes the last checks, under the lock. The permit may have been withdrawn since it was given.
func (s *Session) admit(sub *Subscription) *refusal.Error {
	if sub.permit.Withdrawn() {
		return sub.permit.Refusal()
	}
	return s.joinPresence(sub)
}

// add starts a group. The caller holds the lock.
func (s *Session) add(subs []*Subscription, start startingPoint, r Request) error {
	f := s.feed
	g := &group{session: s, cursor: f.cursorAtPosition()}
	var err error
	for _, sub := range subs {
		if err != nil || s.ended != nil {
			break
		}
		switch why := s.admit(sub); {
		case why == nil:
			g.subs = append(g.subs, sub)
		case r.AllOrNone:
			err = why
		default:
			s.refuse(sub, why) // This ends the session if it has no memory for the refusal.
		}
	}
	if err != nil || s.ended != nil || len(g.subs) == 0 {
		for _, admitted := range g.subs {
			s.leavePresence(admitted)
		}
		return err
	}
	s.groups = append(s.groups, g)
	s.subCount += len(g.subs)

	// The position serves as the head, as seek waited until it had reached the log's. knownHead may
	// be higher, but the events up to that id are still to be delivered live.
	head := g.cursor.id
	for _, sub := range g.subs {
		sub.group, sub.stats = g, f.topics[sub.Topic]
		sub.stats.Subscriptions++
		f.subscribers.add(sub)
		g.cursor.tags.add(sub.permit.Filter)
	}
	if start.Replay && start.id < head {
		g.fallBehind(start.id)
	}
	if start.Truncated != "" { // That notice covers every hole and loss up to its head.
		g.cursor.holesReported = head
	}
	for _, sub := range g.subs {
		sub.begin(g.cursor.id)
		sub.reported = max(sub.reported, g.cursor.holesReported)
		sub.progress.resumed = start.Replay
		s.logSubscribed(sub, head)
	}
	replays := g.cursor.id < head
	if replays && r.SafeHead && start.Truncated == "" {
		head = *r.Since
	}
	g.announce(g.subs, head, g.cursor.id, start.Truncated, func(notice Item) {
		s.push(notice)
		if notice.Sub.Name != "" {
			s.push(Item{Kind: Confirmed, Sub: notice.Sub})
		}
	})
	if !replays {
		g.joinMain(s.push)
	}
	return nil
}

// Refuse queues the refusal of a subscription behind what is waiting.
func (s *Session) Refuse(sub *Subscription, why *refusal.Error) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.refuse(sub, why)
}

func (s *Session) refuse(sub *Subscription, why *refusal.Error) {
	s.noteRefused(sub, why)
	s.push(Item{Kind: Refused, Sub: sub, Why: why})
}

// ConfirmRepeat reports whether the session has a subscription with sub's name. If
// so, it queues a Confirmed item for sub.
func (s *Session) ConfirmRepeat(sub *Subscription) bool {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	exists := s.named(sub.Name) != nil
	if exists {
		s.push(Item{Kind: Confirmed, Sub: sub})
	}
	return exists
}

// Unsubscribe ends the subscription with a name, and drops its queued events. It reports whether there was one.
func (s *Session) Unsubscribe(name string) bool {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	sub := s.named(name)
	if sub != nil {
		s.drop(sub, errUnsubscribed)
	}
	return sub != nil
}

func (s *Session) named(name string) *Subscription {
	for _, g := range s.groups {
		for _, sub := range g.subs {
			if sub.Name == name {
				return sub
			}
		}
	}
	return nil
}
