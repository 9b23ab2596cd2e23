package bridge

import (
	"container/list"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// The limits on what is remembered of closed connections. Anonymous clients have a budget of their own, and an identity's
// refusals and observers ([Peer.Observer]) count apart from its connections. So a client that retries in a loop displaces little.
const (
	keepClosedFor     = 24 * time.Hour
	signedInBytes     = 7 << 20
	anonymousBytes    = 1 << 20
	closedPerIdentity = 20
	// The overheads estimate the bytes of a record beside its text.
	connectionOverhead   = 512
	subscriptionOverhead = 176
	// forgottenSlots is the size of closedList.forgotten.
	forgottenSlots = 4096
)

// closedList holds the latest closed connections and refusals. It is safe for concurrent use.
type closedList struct {
	mu                  sync.Mutex
	signedIn, anonymous closedQueue
	byOwner             map[owner][]*list.Element // of signedIn, oldest first
	// forgotten holds, in Unix nanoseconds, the latest time at which a connection or subscription ended whose record
	// was dropped. It is indexed by a hash of the identity, so it is bounded and names nobody. If two identities
	// share a slot, a verdict may be "unknown" without need, but it is never wrong.
	forgotten [forgottenSlots]atomic.Int64
}

// owner is what closedPerIdentity applies to: an identity's refusals and observers count apart from its connections.
type owner struct {
	identity          string
	refused, observer bool
}

func (c *Connection) owner() owner { return owner{c.Identity, c.Refused, c.Observer} }

func ownersOf(identity string) []owner {
	return []owner{{identity, false, false}, {identity, true, false}, {identity, false, true}, {identity, true, true}}
}

var slotSeed = maphash.MakeSeed()

func (l *closedList) forgottenOf(identity string) *atomic.Int64 {
	return &l.forgotten[maphash.String(slotSeed, identity)%forgottenSlots]
}

// noteForgotten records that a connection, or one of its subscriptions, which ended at a time, is no longer known.
// Anonymous clients, refusals and observers do not count, as they show nothing of what an identity received.
func (l *closedList) noteForgotten(c *Connection, ended time.Time) {
	if c.Identity == "" || c.Refused || c.Observer {
		return
	}
	slot := l.forgottenOf(c.Identity)
	for was := slot.Load(); was < ended.UnixNano() && !slot.CompareAndSwap(was, ended.UnixNano()); {
		was = slot.Load()
	}
}

// closedQueue holds *Connection values, oldest first.
type closedQueue struct {
	list.List
	bytes int
}

func (c *Connection) size() int {
	n := connectionOverhead + len(c.Identity) + len(c.RemoteAddress) + len(c.ForwardedFor) + len(c.Why.Reason) + len(c.Why.Detail)
	for _, r := range c.Subscriptions {
		n += subscriptionOverhead + len(r.Topic) + len(r.Subject)
	}
	return n
}

func (l *closedList) add(c *Connection) {
	// A subscription's text may be part of a much larger request.
	for i := range c.Subscriptions {
		r := &c.Subscriptions[i]
		r.Topic, r.Subject = strings.Clone(r.Topic), strings.Clone(r.Subject)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.queueOf(c)
	q.bytes += c.size()
	element := q.PushBack(c)
	if o := c.owner(); c.Identity != "" {
		if l.byOwner == nil {
			l.byOwner = map[owner][]*list.Element{}
		}
		if l.byOwner[o] = append(l.byOwner[o], element); len(l.byOwner[o]) > closedPerIdentity {
			l.remove(l.byOwner[o][0])
		}
	}
	l.trim(time.Now())
}

func (l *closedList) queueOf(c *Connection) *closedQueue {
	if c.Identity == "" {
		return &l.anonymous
	}
	return &l.signedIn
}

// remove takes out a connection, which must be the oldest of its owner.
func (l *closedList) remove(element *list.Element) {
	c := element.Value.(*Connection)
	q := l.queueOf(c)
	q.Remove(element)
	q.bytes -= c.size()
	l.noteForgotten(c, c.Closed)
	if o := c.owner(); len(l.byOwner[o]) > 1 {
		l.byOwner[o] = slices.Delete(l.byOwner[o], 0, 1)
	} else {
		delete(l.byOwner, o)
	}
}

func (l *closedList) trim(now time.Time) {
	trim := func(q *closedQueue, limit int) {
		for q.Len() > 0 && (q.bytes > limit || now.Sub(q.Front().Value.(*Connection).Closed) > keepClosedFor) {
			l.remove(q.Front())
		}
	}
	trim(&l.signedIn, signedInBytes)
	trim(&l.anonymous, anonymousBytes)
}

// of returns an identity's closed connections and refusals, or everyone's if identity is empty.
func (l *closedList) of(identity string) (found []*Connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trim(time.Now())
	if identity != "" {
		for _, o := range ownersOf(identity) {
			for _, element := range l.byOwner[o] {
				found = append(found, element.Value.(*Connection))
			}
		}
		return found
	}
	for _, q := range []*closedQueue{&l.signedIn, &l.anonymous} {
		for element := q.Front(); element != nil; element = element.Next() {
			found = append(found, element.Value.(*Connection))
		}
	}
	return found
}

func (l *closedList) forget(identity string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, o := range ownersOf(identity) {
		for len(l.byOwner[o]) > 0 {
			l.remove(l.byOwner[o][0])
		}
	}
}
