package port

// TopicStats are a topic's gauge, and its counters since the bridge started.
type TopicStats struct {
	Subscriptions                                      int
	EventsIn, EventsOut, Rejected, Truncated, Refusals uint64
}
