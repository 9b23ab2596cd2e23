package bridge

import "slices"

// subscription is a filter on a cursor.
type subscription struct {
	filter
	cursor *cursor
	ended  bool
	places [2]int // in the index's lists, in the order of keys
}

// matches is the rule for replay. The index is the same rule, turned around.
func (sub *subscription) matches(e *entry) bool {
	if e.topic != sub.topic || sub.subject != "" && sub.subject != e.Subject {
		return false
	}
	if e.audience == nil {
		return true
	}
	_, named := slices.BinarySearch(e.audience, sub.cursor.session.identity)
	return named
}

// indexKey leads to the subscriptions of a subject (empty: the whole topic). Events
// with an audience look under each identity in it, and others under the empty one.
type indexKey struct {
	topic             *topic
	subject, identity string
}

// index finds the subscriptions that match an event without looking at any other.
type index map[indexKey][]*subscription

func (sub *subscription) keys(yield func(slot int, key indexKey) bool) {
	if !sub.topic.needsAudience() && !yield(0, indexKey{sub.topic, sub.subject, ""}) {
		return
	}
	if identity := sub.cursor.session.identity; identity != "" {
		yield(1, indexKey{sub.topic, sub.subject, identity})
	}
}

func (x index) add(sub *subscription) {
	for slot, key := range sub.keys {
		sub.places[slot] = len(x[key])
		x[key] = append(x[key], sub)
	}
}

func (x index) remove(sub *subscription) {
	for slot, key := range sub.keys {
		list := x[key]
		last := len(list) - 1
		moved := list[last]
		moved.places[slot] = sub.places[slot]
		list[sub.places[slot]] = moved
		list[last] = nil
		if last == 0 {
			delete(x, key)
		} else {
			x[key] = list[:last]
		}
	}
}

// fanOut queues an event for the live subscriptions that match it.
func (x index) fanOut(e *entry) {
	identities := e.audience
	if identities == nil {
		identities = []string{""}
	}
	for _, identity := range identities {
		offer(e, x[indexKey{e.topic, "", identity}])
		if e.Subject != "" {
			offer(e, x[indexKey{e.topic, e.Subject, identity}])
		}
	}
}

func offer(e *entry, subs []*subscription) {
	for _, sub := range subs {
		if sub.cursor.takes(e) {
			sub.cursor.session.enqueue(queued{sub: sub, event: e}, len(e.JSON)+sub.label.Overhead)
		}
	}
}
