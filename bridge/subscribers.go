package bridge

import (
	"github.com/jetbridge/jetbridge/internal/subject"
)

// subscribers finds the subscriptions that an event goes to, without looking at any other.
// It gives the same result as [Subscription.matches], which a replay uses.
type subscribers struct {
	// all has every subscription, for entries with no audience. One with an audience goes
	// to the operators, and to the readers under each identity that it names.
	all, operators lists[subject.Filter]
	readers        lists[reader]
	// patterns holds each topic's patterns that have subscriptions, and uses counts the subscriptions of each pattern.
	patterns map[string]*subject.Tree
	uses     map[subject.Filter]int
}

// reader is an identity and a filter. Only a pattern can hold a wildcard, so the subject alone tells the two apart.
type reader struct {
	identity, topic, subject string
}

// lists holds subscriptions by a key. Each notes its index in one of its places, so that it can be removed without a search.
type lists[K comparable] map[K][]*Subscription

// The places of a subscription.
const (
	inAll = iota
	inAudience
)

func (l lists[K]) add(key K, sub *Subscription, place int) {
	sub.places[place] = len(l[key])
	l[key] = append(l[key], sub)
}

func (l lists[K]) remove(key K, sub *Subscription, place int) {
	list := l[key]
	last := len(list) - 1
	moved := list[last]
	moved.places[place] = sub.places[place]
	list[sub.places[place]] = moved
	list[last] = nil
	if last == 0 {
		delete(l, key)
	} else {
		l[key] = list[:last]
	}
}

func newSubscribers() subscribers {
	return subscribers{
		all: lists[subject.Filter]{}, operators: lists[subject.Filter]{}, readers: lists[reader]{},
		patterns: map[string]*subject.Tree{}, uses: map[subject.Filter]int{},
	}
}

func (x *subscribers) add(sub *Subscription) {
	f, viewer := sub.permit.Filter, sub.group.session.viewer
	if f.Pattern {
		x.addPattern(f)
	}
	x.all.add(f, sub, inAll)
	if viewer.SeesAll {
		x.operators.add(f, sub, inAudience)
	} else if viewer.Identity != "" {
		x.readers.add(reader{viewer.Identity, f.Topic, f.Subject}, sub, inAudience)
	}
}

func (x *subscribers) remove(sub *Subscription) {
	f, viewer := sub.permit.Filter, sub.group.session.viewer
	if f.Pattern {
		x.removePattern(f)
	}
	x.all.remove(f, sub, inAll)
	if viewer.SeesAll {
		x.operators.remove(f, sub, inAudience)
	} else if viewer.Identity != "" {
		x.readers.remove(reader{viewer.Identity, f.Topic, f.Subject}, sub, inAudience)
	}
}

func (x *subscribers) addPattern(f subject.Filter) {
	if x.patterns[f.Topic] == nil {
		x.patterns[f.Topic] = &subject.Tree{}
	}
	x.patterns[f.Topic].Add(f.Subject)
	x.uses[f]++
}

func (x *subscribers) removePattern(f subject.Filter) {
	if x.uses[f]--; x.uses[f] == 0 {
		delete(x.uses, f)
		x.patterns[f.Topic].Remove(f.Subject)
	}
}

// fanOut queues an event for the live subscriptions that match it. For a loss, their groups
// fall behind, and report it as a replay does.
func (x *subscribers) fanOut(e *entry) {
	for filter := range (subject.Filter{Topic: e.Topic, Subject: e.Subject}).Covering {
		x.fanOutTo(e, filter)
	}
	if tree := x.patterns[e.Topic]; tree != nil {
		for pattern := range tree.Patterns(e.Subject) {
			x.fanOutTo(e, subject.Filter{Topic: e.Topic, Subject: pattern, Pattern: true})
		}
	}
}

// fanOutTo queues an event for the subscriptions with one filter that its audience admits.
func (x *subscribers) fanOutTo(e *entry, filter subject.Filter) {
	if e.Audience == nil {
		offer(e, x.all[filter])
		return
	}
	for _, identity := range e.Audience {
		offer(e, x.readers[reader{identity, filter.Topic, filter.Subject}])
	}
	offer(e, x.operators[filter])
}

func offer(e *entry, subs []*Subscription) {
	for _, sub := range subs {
		switch g := sub.group; {
		case !g.live: // A group that is behind reads the entry with its cursor.
		case e.kind != eventEntry:
			if e.ID > sub.reported {
				g.fallBehind(e.before())
			}
		case g.accepts(e):
			g.session.enqueue(queued{sub: sub, entry: e}, sub.size(e))
		}
	}
}
