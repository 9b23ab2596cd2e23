package session

import (
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/feed"
	"github.com/jetbridge/jetbridge/internal/port"
)

// index finds the subscriptions that an event goes to, without looking at any other.
// It gives the same result as [Subscription.matches], which a replay uses.
type index struct {
	lists map[indexKey][]*Subscription
	// patterns holds each topic's patterns that have subscriptions, and uses counts those.
	patterns map[string]*port.Tree
	uses     map[port.Filter]int
}

// indexKey leads to the subscriptions with one filter. An event with an audience
// looks under each viewer that it admits. Any other looks under the zero viewer.
type indexKey struct {
	filter port.Filter
	viewer access.Viewer
}

var operator = access.Viewer{SeesAll: true}

func newIndex() index {
	return index{lists: map[indexKey][]*Subscription{}, patterns: map[string]*port.Tree{}, uses: map[port.Filter]int{}}
}

// keys ranges over the subscription's keys: slot 0 for events with no audience, and slot 1 for the others.
func (sub *Subscription) keys(yield func(slot int, key indexKey) bool) {
	filter, viewer := sub.permit.Filter, sub.group.session.viewer
	if !sub.permit.Topic.NeedsAudience() && !yield(0, indexKey{filter: filter}) {
		return
	}
	if viewer.SeesAll {
		yield(1, indexKey{filter, operator})
	} else if viewer.Identity != "" {
		yield(1, indexKey{filter, viewer})
	}
}

func (x *index) add(sub *Subscription) {
	if f := sub.permit.Filter; f.Pattern {
		x.addPattern(f)
	}
	for slot, key := range sub.keys {
		sub.places[slot] = len(x.lists[key])
		x.lists[key] = append(x.lists[key], sub)
	}
}

func (x *index) remove(sub *Subscription) {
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

func (x *index) addPattern(f port.Filter) {
	if x.patterns[f.Topic] == nil {
		x.patterns[f.Topic] = &port.Tree{}
	}
	x.patterns[f.Topic].Add(f.Subject)
	x.uses[f]++
}

func (x *index) removePattern(f port.Filter) {
	if x.uses[f]--; x.uses[f] == 0 {
		delete(x.uses, f)
		x.patterns[f.Topic].Remove(f.Subject)
	}
}

// fanOut queues an event for the live subscriptions that match it.
func (x *index) fanOut(e *feed.Entry) {
	for filter := range (port.Filter{Topic: e.Topic, Subject: e.Subject}).Covering {
		x.fanOutTo(e, filter)
	}
	if tree := x.patterns[e.Topic]; tree != nil {
		for pattern := range tree.Patterns(e.Subject) {
			x.fanOutTo(e, port.Filter{Topic: e.Topic, Subject: pattern, Pattern: true})
		}
	}
}

// fanOutTo queues an event for the subscriptions with one filter that its audience admits.
func (x *index) fanOutTo(e *feed.Entry, filter port.Filter) {
	if e.Audience == nil {
		x.offer(e, indexKey{filter: filter})
		return
	}
	for _, identity := range e.Audience {
		x.offer(e, indexKey{filter, access.Viewer{Identity: identity}})
	}
	x.offer(e, indexKey{filter, operator})
}

func (x *index) offer(e *feed.Entry, key indexKey) {
	for _, sub := range x.lists[key] {
		if sub.group.accepts(e) {
			sub.group.session.enqueue(queued{sub: sub, event: &e.Event}, sub.size(&e.Event))
		}
	}
}
