package bridge

import (
	"context"

	"github.com/jetbridge/jetbridge/internal/port"
)

// filter is what a label asks for, once it has been allowed.
type filter struct {
	label   *port.Label
	topic   *topic
	subject string // empty for the whole topic
}

// start is where a new cursor begins.
type start struct {
	serial int    // of the history that was judged
	replay bool   // false: from now
	after  uint64 // for a replay
	cause  string // why it is truncated, or empty
	holes  bool   // the notice covers holes
}

func (s *session) Subscribe(ctx context.Context, r port.Request) error {
	h := s.hub
	h.mu.Lock()
	began := h.history.serial
	h.mu.Unlock()

	// Access and the log are consulted without the lock. If a revocation or a break
	// in the log came meanwhile, the answers may be stale and are sought again. So
	// they are after a recheck, but once: a slow authorizer would never see the end.
	var from start
	for again := false; ; again = true {
		h.mu.Lock()
		caller, revocations, confirms := s.caller, s.revocations, s.confirms
		serial, room := h.history.serial, h.opts.MaxSubscriptions-s.held
		h.mu.Unlock()

		filters, refused, err := h.vet(ctx, caller, r, room)
		if err != nil {
			return err
		}
		if len(filters) > 0 && from.serial != serial {
			if from, err = h.locate(ctx, r); err != nil {
				return err
			}
			if r.Since != nil && from.serial != began {
				from = start{serial: from.serial, cause: causeEpoch}
			}
		}

		h.mu.Lock()
		fresh := s.revocations == revocations && (again || s.confirms == confirms) &&
			(len(filters) == 0 || from.serial == h.history.serial)
		if fresh {
			s.add(filters, refused, from)
		}
		h.mu.Unlock()
		if fresh {
			return nil
		}
	}
}

// vet sorts the labels of a request into those that may be served and those that may not.
func (h *hub) vet(ctx context.Context, caller Caller, r port.Request, room int) (filters []filter, refused []port.Item, err error) {
	for _, label := range r.Filters {
		f := filter{label: label}
		if len(filters) < room {
			f.topic, f.subject, err = h.admit(ctx, caller, label.Topic, label.Subject)
		} else {
			err = port.Refuse(port.TooLarge, "limits.max_subscriptions (%d) is reached", h.opts.MaxSubscriptions)
		}
		if err == nil {
			filters = append(filters, f)
			continue
		}
		switch why := port.AsRefusal(err); why.Code {
		case port.Invalid, port.UnknownTopic, port.Forbidden, port.TooLarge:
			if !r.AllOrNone {
				refused = append(refused, port.Item{Kind: port.Refused, Label: label, Why: why})
				continue
			}
		}
		return nil, nil, err
	}
	return filters, refused, nil
}

// locate decides where a request starts, and whether it is truncated. The stream
// decides, not the cache, so that every replica gives the same answer.
func (h *hub) locate(ctx context.Context, r port.Request) (start, error) {
	var since uint64
	if r.Since != nil {
		since = *r.Since
	}
	h.mu.Lock()
	from, asked := start{serial: h.history.serial}, r.Asked
	if asked.Before(h.history.began) {
		asked = h.history.began // an earlier answer is about another history
	}
	if r.Since != nil && r.Epoch != "" && r.Epoch != h.history.epoch {
		since = 0 // it says nothing about this stream's head
	}
	h.mu.Unlock()

	bounds, ahead, err := h.bounds.judge(ctx, asked, since)
	if err != nil {
		return from, err
	}
	if err := h.reach(ctx, from.serial, bounds.Last); err != nil {
		return from, err
	}
	if since == 0 {
		since = bounds.Origin - 1
	}
	switch {
	case r.Since == nil:
	case r.Epoch != "" && r.Epoch != bounds.Epoch:
		from.cause = causeEpoch
	case ahead:
		from.cause = causeAhead
	default:
		from.replay, from.after = true, max(since, bounds.First-1)
		removed := since < bounds.First-1
		h.noteHoles(from.serial, bounds)
		if !removed && bounds.Holes > 0 {
			removed, err = h.hasHole(ctx, from.serial, since, bounds.Last)
		}
		if removed {
			from.cause, from.holes = causeRemoved, bounds.Holes > 0
		}
	}
	return from, err
}

// reach waits until the follower has passed an id, or the history has ended. So no
// cursor is ever ahead of the position, and a replica that lags only waits.
func (h *hub) reach(ctx context.Context, serial int, id uint64) error {
	for {
		var detached bool
		err := h.await(ctx, func() bool {
			detached = h.detached != nil
			return detached || h.history.serial != serial || h.position >= id
		})
		if err != nil || !detached {
			return err
		}
		brief, cancel := context.WithTimeout(ctx, patience)
		err = h.await(brief, func() bool { return h.detached == nil })
		cancel()
		if err != nil {
			return errUnavailable
		}
	}
}

// noteHoles empties the cache if messages may have been removed from inside the
// stream: a deleted message must not be replayed. The log gives only the number of
// holes, which stays the same when one expires as another is made.
func (h *hub) noteHoles(serial int, bounds answer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	swept := h.history.swept
	if h.history.serial != serial || bounds.serial <= swept.serial {
		return
	}
	if bounds.Holes > 0 && (bounds.Holes != swept.Holes || bounds.First != swept.First) {
		h.cache.empty(h.position)
	}
	h.history.swept = bounds
}

// hasHole reports whether an id above since was removed. It looks as far as
// through, in the pages that the replay is about to need anyway.
func (h *hub) hasHole(ctx context.Context, serial int, since, through uint64) (bool, error) {
	for at := since; ; {
		h.mu.Lock()
		found := h.history.lastGap > since
		// Whatever is in the ring has been accounted for in lastGap.
		done := found || h.history.serial != serial || at >= min(through, h.cache.ring[0].after)
		h.mu.Unlock()
		if done {
			return found, nil
		}
		brief, cancel := context.WithTimeout(ctx, patience)
		err := h.awaitPage(brief, serial, at, func(p *page) { at = p.through })
		cancel()
		if err != nil {
			return false, errUnavailable
		}
	}
}

// add starts a cursor with the filters. The caller holds the lock.
func (s *session) add(filters []filter, refused []port.Item, from start) {
	h := s.hub
	for _, item := range refused {
		s.push(item)
	}
	if len(filters) == 0 || s.ended != nil {
		return
	}
	c := &cursor{session: s, live: true, at: h.position}
	for _, f := range filters {
		sub := &subscription{filter: f, cursor: c}
		c.subs = append(c.subs, sub)
		h.index.add(sub)
	}
	s.cursors = append(s.cursors, c)
	s.held += len(filters)
	h.stats.Subscriptions += len(filters)

	// The position has reached the head that the log gave. A higher id, heard of since,
	// would be followed by live events below it.
	c.announce(h.position, from.cause, s.push)
	if from.holes {
		c.excused = h.position
	}
	if from.replay && from.after < h.position {
		c.at = from.after
		c.fallBehind()
	}
}

func (s *session) Unsubscribe(label *port.Label) {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if sub := s.find(label); sub != nil {
		s.drop(sub)
	}
}
