package bridge

import (
	"cmp"
	"slices"

	"github.com/jetbridge/jetbridge/internal/event"
)

// unfinished holds back the start of a transaction until its end has arrived. So an append does not
// leave the feed's position inside a transaction, unless the rest will never come or the transaction
// is longer than [event.MaxTransaction]. Only the follower's goroutine uses it.
type unfinished struct {
	// held follows the feed's position. Its Through is 0 while nothing is held.
	held Page
}

// complete takes the next page of the log, and returns the part that may be appended after position.
func (u *unfinished) complete(position uint64, p Page) Page {
	nothingFollows := p.Through == u.held.Through // See [Follower.Append].
	held := u.held
	if held.Through > 0 {
		p.Messages = append(held.Messages, p.Messages...)
		p.First, p.Last = max(p.First, held.First), max(p.Last, held.Last)
		p.Newest = cmp.Or(p.Newest, held.Newest)
		u.held = Page{}
	}
	if len(p.Messages) == 0 || nothingFollows {
		return p
	}
	last := &p.Messages[len(p.Messages)-1]
	start := last.Start(last.ID)
	if !last.Continues || p.Through-start >= event.MaxTransaction {
		return p
	}
	start = max(start, position)
	whole := slices.IndexFunc(p.Messages, func(m event.Message) bool { return m.ID > start })
	u.held = p
	// The log may reuse its slice, so the held messages are copied. If the page only extends the held transaction,
	// they are in our own slice already, and copying them at every page would be wasted.
	if whole > 0 || held.Through == 0 {
		u.held.Messages = slices.Clone(p.Messages[whole:])
	}
	p.Messages, p.Through = p.Messages[:whole], start
	return p
}
