package bridge

// QueuedIDs lists the events that wait in the session's queue.
func (s *Session) QueuedIDs() (ids []uint64) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if s.queue != nil {
		for _, q := range *s.queue {
			if q.entry != nil {
				ids = append(ids, q.entry.ID)
			}
		}
	}
	return ids
}
