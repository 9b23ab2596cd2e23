package bridge

import (
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// subscribers finds the subscriptions that an event goes to, without looking at any other.
// It gives the same result as [Subscription.matches], which a replay uses.
type subscribers struct {
	lists map[subscriberKey][]*Subscription
	// patterns holds each topic's patterns that have subscriptions, and uses counts the subscriptions of each pattern.
	patterns map[string]*subject.Tree
	uses     map[subject.Filter]int
}

// subscriberKey leads to the subscriptions with one filter. An event with an audience
// looks under each viewer that it admits. Any other looks under the zero viewer.
type subscriberKey struct {
	filter subject.Filter
	viewer access.Viewer
}

var operatorViewer = access.Viewer{SeesAll: true}

func newSubscribers() subscribers {
	return subscribers{lists: map[subscriberKey][]*Subscription{}, patterns: map[string]*subject.Tree{}, uses: map[subject.Filter]int{}}
}

// keys ranges over the subscription's keys: slot 0 for entries with no audience, and slot 1 for the others.
func (sub *Subscription) keys(yield func(slot int, key subscriberKey) bool) {
	filter, viewer := sub.permit.Filter, sub.group.session.viewer
	if !yield(0, subscriberKey{filter: filter}) {
		return
	}
	if viewer.SeesAll {
		yield(1, subscriberKey{filter, operatorViewer})
	} else if viewer.Identity != "" {
		yield(1, subscriberKey{filter, viewer})
	}
}

func (x *subscribers) add(sub *Subscription) {
	if f := sub.permit.Filter; f.Pattern {
		x.addPattern(f)
	}
	for slot, key := range sub.keys {
		sub.places[slot] = len(x.lists[key])
		x.lists[key] = append(x.lists[key], sub)
	}
}

func (x *subscribers) remove(sub *Subscription) {
	if f := sub.permit.Filter; f.Pattern {
		x.removePattern(f)
	}
	for slot, key := range sub.keys {
		list := x.lists[key]
		last := len(list) - 1
		moved := list[last]
		moved.places[slot] = sub.places[slot]
		list[sub.places[slot]] = moved
		list[last] = nil
		if last == 0 {
			delete(x.lists, key)
		} else {
			x.lists[key] = list[:last]
		}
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
		x.offer(e, subscriberKey{filter: filter})
		return
	}
	for _, identity := range e.Audience {
		x.offer(e, subscriberKey{filter, access.Viewer{Identity: identity}})
	}
	x.offer(e, subscriberKey{filter, operatorViewer})
}

func (x *subscribers) offer(e *entry, key subscriberKey) {
	for _, sub := range x.lists[key] {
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
