package faults

import "time"

const (
	// revocationTakes is how long after its acknowledgement a revocation holds on every bridge.
	revocationTakes = time.Second
	// erasureTakes is the same for an erasure. A bridge serves its cache through a stall this short.
	erasureTakes = 3 * time.Second
)

// Member is a signed-in reader whose access was revoked, and never restored.
type Member struct {
	Name string
	// Revoked is when the revocation was acknowledged, or zero if it never was.
	Revoked time.Duration
	Reads   []Read
}

// Read is one socket or request of a member. A refused one has no events.
type Read struct {
	Way    Way
	Bridge string
	Asked  time.Duration
	Events []uint64
}

// Way is how a member reads.
type Way string

// The ways to read.
const (
	Live        Way = "live"
	Replay      Way = "on replay"
	FromState   Way = "in /state"
	FromHistory Way = "in /history"
)

// Erasure is an acknowledged request to erase a subject.
type Erasure struct {
	Subject      Filter
	Began, Acked time.Duration
}

func (c *checker) member(m Member) *Violation {
	if m.Revoked == 0 {
		return nil
	}
	c.tally.Revocations++
	for _, r := range m.Reads {
		for _, id := range r.Events {
			if id > c.head() {
				return broke(Genuine, "event %d is above the head, %d", id, c.head())
			}
			// A message is stored no sooner than it is sent.
			if e := c.Log[id]; e != nil && e.Sent > m.Revoked+revocationTakes {
				return broke(Revoked, "revoked at %v, but got event %d, sent at %v, %s from %s",
					m.Revoked.Round(time.Millisecond), id, e.Sent.Round(time.Millisecond), r.Way, r.Bridge)
			}
		}
	}
	return nil
}

// noneErased judges the events among the steps of a read that began at a moment.
func (c *checker) noneErased(steps []Step, asked time.Duration) *Violation {
	for _, e := range c.Erasures {
		if asked <= e.Acked+erasureTakes {
			continue
		}
		for _, step := range steps {
			if m := c.Log[step.ID]; step.Kind == Event && m != nil && e.Subject.Matches(m) && m.Acked != 0 && m.Acked < e.Began {
				return broke(Erased, "event %d was erased at %v, and read at %v", step.ID, e.Acked.Round(time.Millisecond), asked.Round(time.Millisecond))
			}
		}
	}
	return nil
}
