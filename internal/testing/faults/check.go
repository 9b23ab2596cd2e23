package faults

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Rule names a guarantee.
type Rule string

// The guarantees that [Check] holds a history to.
const (
	Announced     Rule = "subscribed comes first"
	Ordered       Rule = "in order and once"
	Genuine       Rule = "only what was published and asked for"
	NoGap         Rule = "no gap without truncated"
	LossTold      Rule = "no loss without truncated or incomplete"
	NoFalseAlarm  Rule = "no truncated without a removal or a loss"
	HonestPing    Rule = "no ping cursor ahead of delivery"
	HonestHead    Rule = "no head ahead of the stream"
	CaughtUp      Rule = "caught up once the faults stop"
	StateExact    Rule = "complete state equals the model"
	StateFresh    Rule = "state covers what was acknowledged"
	StateComplete Rule = "no incomplete state without a removal or a loss"
	StateKept     Rule = "incomplete state lacks only what was removed or lost"
	PageFresh     Rule = "history covers what was acknowledged"
	HonestMore    Rule = "more only after a full page with events beyond it"
	Revoked       Rule = "no event after a revocation's second"
	Erased        Rule = "no event after its erasure"
)

// Violation is a broken guarantee.
type Violation struct {
	Rule   Rule
	Detail string
}

// Tally counts how often each check had the chance to fail. A history in which
// everything is removed all the time passes them all, and shows here.
type Tally struct {
	// Subscriptions were accepted.
	Subscriptions int
	// Events were delivered. For those that were Owed, no notice would have excused a skip.
	Events, Owed int
	// Resumes had a since. For the Intact ones, truncated would have been a violation.
	Resumes, Intact int
	// Skipped events were removed and never delivered: each needed a notice.
	Skipped int
	// Losses were passed by a subscription or a page that they concern: each needed a notice.
	Losses int
	// Truncated counts the notices that began a subscription, and Overtaken the later ones.
	Truncated, Overtaken int
	// Pings had a cursor. The Behind ones came while a stored event was still to be delivered.
	Pings, Behind int
	// Disconnects are the pings that were the cursor of a `disconnect` frame.
	Disconnects int
	// Pages of history ran Forwards or Backwards. TruncatedPages counts those that said truncated.
	Forwards, Backwards, TruncatedPages int
	// Revocations were acknowledged.
	Revocations int
	// States were read. The Compared ones said complete, and had to equal the model.
	States, Compared int
	// LossyStates had an entity whose latest message was lost, so they had to say incomplete.
	LossyStates int
	// Unknown ids are those whose message nobody recorded.
	Unknown int
}

const never = time.Duration(math.MaxInt64)

type checker struct {
	History
	removed    []time.Duration // by id: when the first attempt to remove it began
	removedTop []time.Duration // by id: the same for it or any later id
	tally      Tally
	violations []Violation
}

// Check judges a history. It reports at most one violation for each subscription, state, page and member.
func Check(h History) ([]Violation, Tally) {
	c := &checker{History: h, removed: h.RemovalTimes()}
	c.removedTop = slices.Clone(c.removed)
	for id := len(h.Log) - 1; id > 0; id-- {
		c.removedTop[id-1] = min(c.removedTop[id-1], c.removedTop[id])
		if h.Log[id] == nil {
			c.tally.Unknown++
		}
	}
	for _, s := range h.Subscriptions {
		c.report(s.Name, c.subscription(s))
	}
	for _, s := range h.States {
		c.report(s.Name, c.state(s))
	}
	for _, p := range h.Pages {
		c.report(p.Name, c.page(p))
	}
	for _, m := range h.Members {
		c.report(m.Name, c.member(m))
	}
	return c.violations, c.tally
}

// RemovalTimes gives, by id, when the first attempt to remove it began, or the largest duration.
func (h History) RemovalTimes() []time.Duration {
	times := slices.Repeat([]time.Duration{never}, len(h.Log))
	for _, r := range h.Removals {
		for id := max(r.From, 1); id <= min(r.Through, h.head()); id++ {
			if m := h.Log[id]; r.Only == (Filter{}) || m == nil || r.Only.Matches(m) {
				times[id] = min(times[id], r.Began)
			}
		}
	}
	return times
}

func (h History) head() uint64 { return uint64(len(h.Log) - 1) }

func (c *checker) report(name string, v *Violation) {
	if v != nil {
		c.violations = append(c.violations, Violation{v.Rule, name + ": " + v.Detail})
	}
}

func broke(rule Rule, format string, args ...any) *Violation {
	return &Violation{rule, fmt.Sprintf(format, args...)}
}

// removedAfter reports whether anything above an id may have been removed by a moment.
func (c *checker) removedAfter(id uint64, by time.Duration) bool {
	return id < c.head() && c.removedTop[id+1] <= by
}

// walk is the checker's place in one subscription.
type walk struct {
	*checker
	*Subscription
	// at is the id up to which everything is accounted for.
	at        uint64
	announced []bool // by filter
	// excused is, by filter, the highest head of a truncated notice. It covers the
	// losses and removed ids up to there; those that remain are still owed.
	excused []uint64
}

func (c *checker) subscription(s *Subscription) *Violation {
	w := walk{checker: c, Subscription: s, announced: make([]bool, len(s.Filters)), excused: make([]uint64, len(s.Filters))}
	if s.Since != nil {
		w.at = *s.Since
	}
	judges := [...]func(Step) *Violation{Event: w.event, Notice: w.notice, Ping: w.ping}
	for i, step := range s.Steps {
		if v := judges[step.Kind](step); v != nil {
			v.Detail += fmt.Sprintf(" (frame %d, at %v)", i, step.Received.Round(time.Millisecond))
			return v
		}
	}
	if s.Final {
		if id := w.advance(c.head(), never-1); id != 0 {
			return w.passed(id, broke(CaughtUp, "event %d never came; the head is %d", id, c.head()))
		}
	}
	return c.noneErased(s.Steps, s.Asked)
}

func (w *walk) notice(s Step) *Violation {
	if s.ID > w.head() || w.Log[s.ID] != nil && w.Log[s.ID].Sent > s.Received {
		return broke(HonestHead, "head %d had not been published", s.ID)
	}
	first := !slices.Contains(w.announced, true)
	if first {
		w.tally.Subscriptions++
	}
	if first && w.Since == nil {
		w.at = s.ID
	}
	// With no since there is nothing that the first notice could have missed.
	justified := w.removedAfter(w.at, s.Received) && (w.Since != nil || w.announced[s.Filter])
	if first && w.Since != nil {
		w.tally.Resumes++
		if !justified {
			w.tally.Intact++
		}
	}
	switch {
	case s.Truncated && !justified && !w.tellsOfLoss(s):
		return broke(NoFalseAlarm, "truncated with head %d, but nothing after %d was removed or newly lost", s.ID, w.at)
	case s.Truncated && w.announced[s.Filter]:
		w.tally.Overtaken++
	case s.Truncated:
		w.tally.Truncated++
	case w.announced[s.Filter]:
		return broke(Announced, "a second subscribed that is not truncated")
	}
	w.announced[s.Filter] = true
	if s.Truncated {
		w.excused[s.Filter] = max(w.excused[s.Filter], s.ID)
	}
	return nil
}

// tellsOfLoss reports whether a later notice covers a loss of its own filter that no earlier one did.
func (w *walk) tellsOfLoss(s Step) bool {
	after := max(w.at, w.excused[s.Filter])
	return w.announced[s.Filter] && after < s.ID && slices.ContainsFunc(w.Log[after+1:s.ID+1], w.Filters[s.Filter].mayMiss)
}

func (w *walk) event(s Step) *Violation {
	switch {
	case slices.Contains(w.announced, false):
		return broke(Announced, "event %d came before subscribed", s.ID)
	case s.ID <= w.at:
		return broke(Ordered, "event %d came after %d", s.ID, w.at)
	case s.ID > w.head():
		return broke(Genuine, "event %d is above the head, %d", s.ID, w.head())
	}
	if m := w.Log[s.ID]; m != nil && (!w.wants(m) || m.Digest != s.Digest) {
		return broke(Genuine, "event %d with digest %x was published as %+v", s.ID, s.Digest, *m)
	}
	from := w.at
	if id := w.advance(s.ID-1, s.Received); id != 0 {
		return w.passed(id, broke(NoGap, "event %d followed %d without %d%s", s.ID, from, id, w.fate(id)))
	}
	w.at = s.ID
	w.tally.Events++
	if w.owes(s.ID, s.Received) {
		w.tally.Owed++
	}
	return nil
}

func (w *walk) ping(s Step) *Violation {
	if !slices.Contains(w.announced, true) {
		return nil // its cursor speaks for other subscriptions
	}
	if s.ID > w.head() {
		return broke(HonestPing, "cursor %d is above the head, %d", s.ID, w.head())
	}
	if id := w.advance(s.ID, s.Received); id != 0 {
		return w.passed(id, broke(HonestPing, "cursor %d came before event %d%s", s.ID, id, w.fate(id)))
	}
	w.tally.Pings++
	if s.Last {
		w.tally.Disconnects++
	}
	for id := w.at + 1; id <= w.head() && (w.Log[id] == nil || w.Log[id].Sent < s.Received); id++ {
		if w.owes(id, s.Received) {
			w.tally.Behind++
			break
		}
	}
	return nil
}

// advance passes the ids up to through without delivery, and returns the first that is owed an event or a notice, or 0.
func (w *walk) advance(through uint64, now time.Duration) uint64 {
	for ; w.at < through; w.at++ {
		if w.owes(w.at+1, now) {
			return w.at + 1
		}
		for i, f := range w.Filters {
			if f.misses(w.Log[w.at+1]) {
				if w.at+1 > w.excused[i] {
					return w.at + 1
				}
				w.tally.Losses++
			}
		}
		if w.wants(w.Log[w.at+1]) {
			w.tally.Skipped++
		}
	}
	return 0
}

// passed returns the violation for an id that advance stopped at: ifEvent, unless it is a loss.
func (w *walk) passed(id uint64, ifEvent *Violation) *Violation {
	if w.Log[id].Lost {
		return broke(LossTold, "message %d was lost; notices cover %v", id, w.excused)
	}
	return ifEvent
}

func (w *walk) wants(m *Message) bool {
	return slices.ContainsFunc(w.Filters, func(f Filter) bool { return f.selects(m) })
}

// owes reports whether the id must be delivered: it is, unless it was both removed and excused.
func (w *walk) owes(id uint64, now time.Duration) bool {
	if m := w.Log[id]; w.wants(m) {
		for i, f := range w.Filters {
			if f.Matches(m) && (w.removed[id] > now || id > w.excused[i]) {
				return true
			}
		}
	}
	return false
}

func (w *walk) fate(id uint64) string {
	if w.removed[id] == never {
		return ", which was never removed"
	}
	return fmt.Sprintf(", which was removed at %v; notices cover %v", w.removed[id].Round(time.Millisecond), w.excused)
}
