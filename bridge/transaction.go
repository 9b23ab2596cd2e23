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
	// heldBack follows the feed's position. Its Through is 0 while nothing is held back.
	heldBack Page
}

// complete takes the next page of the log, and returns the part that may be appended after position.
func (u *unfinished) complete(position uint64, p Page) Page {
	nothingFollows := p.Through == u.heldBack.Through // See [Follower.Append].
	earlier := u.heldBack
	if earlier.Through > 0 {
		p.Messages = append(earlier.Messages, p.Messages...)
		p.First, p.Last = max(p.First, earlier.First), max(p.Last, earlier.Last)
		p.Newest = cmp.Or(p.Newest, earlier.Newest)
		u.heldBack = Page{}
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
	cut := slices.IndexFunc(p.Messages, func(m event.Message) bool { return m.ID > start })
	u.heldBack = p
	// The log may reuse its slice, so the held messages are copied. If the page only extends the held transaction,
	// they are in our own slice already, and copying them at every page would be wasted.
	if cut > 0 || earlier.Through == 0 {
		u.heldBack.Messages = slices.Clone(p.Messages[cut:])
	}
	p.Messages, p.Through = p.Messages[:cut], start
	return p
}
