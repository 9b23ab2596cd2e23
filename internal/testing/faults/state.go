package faults

import (
	"maps"
	"slices"
	"time"
)

func (c *checker) state(s State) *Violation {
	c.tally.States++
	asked := s.Asked.Round(time.Millisecond)
	if s.Cursor > c.head() {
		return broke(HonestHead, "cursor %d is above the head, %d", s.Cursor, c.head())
	}
	if id := c.ackedAfter(s.Cursor, s.Asked); id != 0 {
		return broke(StateFresh, "cursor %d, asked at %v, lacks %d, acknowledged at %v", s.Cursor, asked, id, c.Log[id].Acked.Round(time.Millisecond))
	}
	model := fold(c.Log[:s.Cursor+1], s.Filter)
	lost := func(id uint64) bool { return c.Log[id].Lost }
	if !s.Complete && !c.removedAfter(0, s.Received) && !slices.ContainsFunc(model, lost) {
		return broke(StateComplete, "incomplete at cursor %d, asked at %v", s.Cursor, asked)
	}
	var got []uint64
	for _, e := range s.Events {
		if e.ID == 0 || e.ID > s.Cursor || c.Log[e.ID] != nil && (e.Digest != c.Log[e.ID].Digest || !s.Filter.Matches(c.Log[e.ID])) {
			return broke(Genuine, "event %d at cursor %d is not what was published", e.ID, s.Cursor)
		}
		got = append(got, e.ID)
	}
	if v := c.noneErased(s.Events, s.Asked); v != nil {
		return v
	}
	// A message that nobody recorded may have undone any before it, but none after it.
	unknown := s.Cursor
	for c.Log[unknown] != nil {
		unknown--
	}
	doubtful := func(id uint64) bool { return id <= unknown }
	got, want := slices.DeleteFunc(got, doubtful), slices.DeleteFunc(model, doubtful)
	if i := slices.IndexFunc(want, lost); i >= 0 {
		if s.Complete {
			return broke(LossTold, "complete at cursor %d, asked at %v, but its entity was not written after %d was lost", s.Cursor, asked, want[i])
		}
		c.tally.LossyStates++
	}
	if s.Complete {
		c.tally.Compared++
		if !slices.Equal(got, want) {
			return broke(StateExact, "at cursor %d, asked at %v: got %v, want %v", s.Cursor, asked, got, want)
		}
		return nil
	}
	for _, id := range want {
		if !lost(id) && c.removed[id] > s.Received && !slices.Contains(got, id) {
			return broke(StateKept, "at cursor %d, asked at %v: %v lacks %d", s.Cursor, asked, got, id)
		}
	}
	return nil
}

// fold is the model of state: the id of the latest event of each live entity, in order.
// A lost message counts as an update of the entity that it names.
func fold(log []*Message, f Filter) []uint64 {
	type entity struct{ subject, key string }
	live := map[entity]uint64{}
	snapshots := map[string]uint64{} // by subject: the id of the latest start
	dropBefore := func(subject string, id uint64) {
		maps.DeleteFunc(live, func(e entity, written uint64) bool { return e.subject == subject && written < id })
	}
	for i, m := range log {
		if m == nil || !f.Matches(m) {
			continue
		}
		switch id := uint64(i); m.Op {
		case "insert", "update":
			live[entity{m.Subject, m.Key}] = id
		case "":
			if m.Lost {
				live[entity{m.Subject, m.Key}] = id
			}
		case "delete":
			delete(live, entity{m.Subject, m.Key})
		case "reset":
			dropBefore(m.Subject, id)
		case "snapshot-start":
			snapshots[m.Subject] = id
		case "snapshot-end":
			dropBefore(m.Subject, snapshots[m.Subject])
		}
	}
	return slices.Sorted(maps.Values(live))
}
