package state

// Len counts the view's entities.
func (v *View) Len() int { return len(v.result.current()) }

// Unordered ranges over the same events as [View.Events], but does not sort them first.
func (v *View) Unordered(yield func(string) bool) {
	for _, it := range v.result.current() {
		if !yield(it.event) {
			return
		}
	}
}

func (r *resultSet) current() []item {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.items
}
