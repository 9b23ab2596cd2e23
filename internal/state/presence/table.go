// Package presence keeps the state of who holds a subscription to which subject. Each
// bridge writes its own entries as ordinary changes, and deletes those of bridges that
// have fallen silent.
package presence

import (
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	// grace is how long an entry outlasts its last subscription. A client has 5 s to come
	// back, and another bridge then needs a moment to write its own entry.
	grace = 6500 * time.Millisecond
	// entryOverhead is about how many bytes an entry adds to the state, apart from its strings.
	entryOverhead = 384
)

// Limits apply to one bridge's entries on all streams.
type Limits struct {
	// MaxBytes limits about what the entries add to the state.
	MaxBytes int64
	// MaxPerIdentity limits the subjects on which one identity is present.
	MaxPerIdentity int
}

// Table holds who is present on this bridge. It is safe for concurrent use, and never waits for I/O.
type Table struct {
	limits Limits

	mu sync.Mutex
	// byTopic gives the list of each topic's stream. It is complete once every writer has been made.
	byTopic map[string]*list
	// byIdentity counts each identity's entries.
	byIdentity map[string]int
	stats      Stats
}

// Stats are a table's figures.
type Stats struct {
	Entries int
	Bytes   int64
	// Writes counts the changes that were stored.
	Writes uint64
}

// place is an identity on a subject.
type place struct{ topic, subject, identity string }

// entry says that an identity is present at a place on this bridge. The writer stores it as one entity.
type entry struct {
	info          access.Info
	subscriptions int
	// storedID is the id of the entry's latest event, or 0.
	storedID uint64
	// unacknowledged is set from the start of a write until it succeeds. After an update that
	// failed, the state still has storedID, so the ids alone would not show the old info.
	unacknowledged bool
}

// list holds the entries of one stream. The table's lock guards it.
type list struct {
	entries map[place]*entry
	// changed are the entries that have to be written.
	changed map[place]struct{}
	// leftAt holds the time since which an entry has had no subscription.
	leftAt map[place]time.Time
	// wake tells the writer that changed has a new entry.
	wake chan struct{}
}

// NewTable returns an empty table.
func NewTable(limits Limits) *Table {
	return &Table{limits: limits, byTopic: map[string]*list{}, byIdentity: map[string]int{}}
}

func (t *Table) newList(topics []string) *list {
	l := &list{entries: map[place]*entry{}, changed: map[place]struct{}{}, leftAt: map[place]time.Time{}, wake: make(chan struct{}, 1)}
	for _, topic := range topics {
		t.byTopic[topic] = l
	}
	return l
}

func (p place) size(info access.Info) int64 {
	return int64(entryOverhead + len(p.topic) + len(p.subject) + len(p.identity) + len(info.JSON))
}

// Join implements bridge.Presence.
func (t *Table) Join(f subject.Filter, c access.Caller) *refusal.Error {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, info, l := place{f.Topic, f.Subject, c.Identity}, c.Info(), t.byTopic[f.Topic]
	e := l.entries[p]
	switch {
	case e != nil:
		// An identity that is present is never refused. If there is no room, it keeps its info.
		if growth := p.size(info) - p.size(e.info); info != e.info && t.stats.Bytes+growth <= t.limits.MaxBytes {
			e.info = info
			t.stats.Bytes += growth
			l.markChanged(p)
		}
	case t.byIdentity[p.identity] >= t.limits.MaxPerIdentity:
		return refusal.New(refusal.TooLarge, "this identity is present on limits.max_subscriptions (%d) subjects already", t.limits.MaxPerIdentity)
	case t.stats.Bytes+p.size(info) > t.limits.MaxBytes:
		return refusal.New(refusal.Full, "limits.max_presence_bytes (%d) is reached", t.limits.MaxBytes)
	default:
		e = &entry{info: info}
		l.entries[p] = e
		t.byIdentity[p.identity]++
		t.stats.Entries++
		t.stats.Bytes += p.size(info)
		l.markChanged(p)
	}
	e.subscriptions++
	delete(l.leftAt, p)
	return nil
}

// Leave implements bridge.Presence.
func (t *Table) Leave(f subject.Filter, identity string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, l := place{f.Topic, f.Subject, identity}, t.byTopic[f.Topic]
	e := l.entries[p]
	if e.subscriptions--; e.subscriptions == 0 {
		l.leftAt[p] = time.Now()
	}
}

// Stats returns the table's figures.
func (t *Table) Stats() Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stats
}

func (l *list) markChanged(p place) {
	l.changed[p] = struct{}{}
	wait.Signal(l.wake)
}

// takeChanges removes the entries whose grace is over, and returns what has to be written.
// Only the writer removes entries, so a slow NATS cannot make deletions pile up.
func (t *Table) takeChanges(l *list) (changes []change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	for p, since := range l.leftAt {
		if now.Sub(since) < grace {
			continue
		}
		t.stats.Entries--
		t.stats.Bytes -= p.size(l.entries[p].info)
		if t.byIdentity[p.identity]--; t.byIdentity[p.identity] == 0 {
			delete(t.byIdentity, p.identity)
		}
		delete(l.entries, p)
		delete(l.leftAt, p)
		delete(l.changed, p)
		changes = append(changes, change{place: p, op: opDelete})
	}
	for p := range l.changed {
		e := l.entries[p]
		c := change{place: p, op: opInsert, info: e.info}
		if e.storedID != 0 {
			c.op = opUpdate
		}
		e.unacknowledged = true
		changes = append(changes, c)
	}
	clear(l.changed)
	return changes
}

// noteStored records the id of a change.
func (t *Table) noteStored(l *list, c change, id uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stats.Writes++
	if c.op != opDelete {
		e := l.entries[c.place]
		e.storedID, e.unacknowledged = id, false
	}
}

// compare takes the ids of this bridge's entities in a topic's state. If an entry's entity is missing or
// may be out of date, it queues the entry to be written again. It returns the entities that have no entry.
func (t *Table) compare(l *list, topic string, stored map[place]uint64) (extra []place) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for p, e := range l.entries {
		if id := stored[p]; p.topic == topic && (id == 0 || id != e.storedID || e.unacknowledged) {
			e.storedID = id
			l.markChanged(p)
		}
	}
	for p := range stored {
		if l.entries[p] == nil {
			extra = append(extra, p)
		}
	}
	return extra
}
