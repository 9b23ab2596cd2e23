package state

// Stored ranges over the view's events as the fold holds them, in no order and with no copy. It is for queries.
func (v *View) Stored(yield func(id uint64, event string) bool) {
	for _, it := range v.result.current() {
		if !yield(it.id, it.event) {
			return
		}
	}
}

// AppendJSON appends the JSON of an event that [View.Stored] gave.
func (*View) AppendJSON(b []byte, id uint64, event string) []byte {
	return appendUnpacked(b, id, event)
}
