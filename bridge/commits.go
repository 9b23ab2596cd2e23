package bridge

import "slices"

// commits places a session's Commit items. A commit says that the main group has had every
// event up to its cursor and none above, and that the cursor is not inside a transaction. So
// a reader that shows its events only at commits never shows half a transaction.
//
// Session.commits is nil for a reader that did not ask for commits, and these methods then do nothing.
type commits struct {
	// floor is the lowest cursor that the next commit may have.
	floor uint64
	// wanted, unless nil, is an id that the reader waits to have committed.
	wanted *uint64
	// due is true if the next place for a commit must get one, as when an earlier batch ended with items that no commit followed.
	due bool

	// found says that the current batch has a place for a commit: before the item at index, with this cursor.
	found  bool
	index  int
	cursor uint64
}

// SendCommits has the session add Commit and CaughtUp items. Call it before Subscribe.
func (s *Session) SendCommits() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.commits = &commits{}
}

// RequestCommit asks for a Commit item as soon as its cursor would reach an id. It replaces an earlier request.
func (s *Session) RequestCommit(id uint64) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.commits == nil || s.ended != nil {
		return
	}
	s.commits.wanted = &id
	if id > f.generation.position {
		f.awaitingCommit[s] = struct{}{}
	} else {
		s.signal()
	}
}

// wakeForCommits wakes the sessions whose requests the position has reached.
func (f *Feed) wakeForCommits() {
	for s := range f.awaitingCommit {
		if wanted := s.commits.wanted; wanted == nil || *wanted <= f.generation.position {
			delete(f.awaitingCommit, s)
			s.signal()
		}
	}
}

// sent notes that an event of the main group is being sent, so no later commit may have a lower cursor.
func (c *commits) sent(id uint64) {
	if c != nil {
		c.floor = max(c.floor, id)
	}
}

// owe has the next place for a commit get one, even if nothing was sent since the last.
func (c *commits) owe() {
	if c != nil {
		c.due = true
	}
}

// reached notes a place for a commit: with the items now in the batch, the main group has had every event
// up to end, which is not inside a transaction.
func (c *commits) reached(end uint64, b *batch) {
	if c != nil && end >= c.floor {
		c.floor, c.found, c.index, c.cursor = end, true, len(b.items), end
	}
}

// commit puts a Commit item at the last place for one in the batch. first is the index of the
// first item that this call of Next added.
func (s *Session) commit(b *batch, first int) {
	c := s.commits
	if c == nil {
		return
	}
	// If nothing is left to send to the main group, the batch's end is a place for a commit at the position.
	if s.queue == nil && s.ended == nil && (s.main == nil || s.main.live) {
		c.reached(s.feed.generation.position, b)
	}
	wantedReached := c.wanted != nil && *c.wanted <= c.cursor
	if c.found && (c.due || c.index > first || wantedReached) {
		b.items = slices.Insert(b.items, c.index, Item{Kind: Commit, ID: c.cursor, Proof: s.feed.generation.newest})
		first, c.due = c.index+1, false
		if wantedReached {
			c.wanted = nil
		}
	}
	c.found, c.due = false, c.due || len(b.items) > first
}
