package port

// Filter selects events of one topic. Subscriptions, reads, grants and revocations
// all name their events with one.
type Filter struct {
	Topic string
	// Subject is empty for the whole topic.
	Subject string
}

// WholeTopic reports whether the filter selects every event of its topic.
func (f Filter) WholeTopic() bool { return f.Subject == "" }

// Matches reports whether the filter selects an event. An event may have no subject.
func (f Filter) Matches(topic, subject string) bool {
	return f.Topic == topic && (f.WholeTopic() || f.Subject == subject)
}

// Covers reports whether f selects every event that other does.
func (f Filter) Covers(other Filter) bool { return f.Matches(other.Topic, other.Subject) }

// Overlap returns the filter for the events that both select, if there can be any.
func (f Filter) Overlap(other Filter) (_ Filter, ok bool) {
	if f.Covers(other) {
		return other, true
	}
	return f, other.Covers(f)
}

// Covering ranges over the filters that cover f, for looking them up in a map.
func (f Filter) Covering(yield func(Filter) bool) {
	if yield(Filter{Topic: f.Topic}) && !f.WholeTopic() {
		yield(f)
	}
}
