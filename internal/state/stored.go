package state

import "strings"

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

// Split finds the parts of an event that [View.Stored] gave, which saves a query unpacking and parsing
// its envelope. It reports false unless the event is packed (see pack.go) and has the usual layout.
//
// The subject is JSON, and the type and the key are text. The value's JSON is at the start of rest.
func (*View) Split(event string) (subject, entityType, key, rest string, ok bool) {
	// parts[n] is the text after phrases[n]: the topic, the subject, the time, the type, the key and the value.
	var parts [6]string
	for n := range parts {
		if len(event) < 2 || event[0] != phraseEscape || int(event[1]) != n {
			return "", "", "", "", false
		}
		rest = event[2:]
		end := max(strings.IndexByte(rest, phraseEscape), 0)
		parts[n], event = rest[:end], rest[end:]
	}
	// A value may hold the same phrases. Those found belong to the envelope if the time, the type and the key
	// are each just one string, and if only the braces of the headers, the data and the event remain to be closed.
	_, plainTime := cutQuote(parts[2])
	entityType, plainType := cutQuote(parts[3])
	key, plainKey := cutQuote(parts[4])
	// The phrases after those of parts are the ones that begin the headers.
	lastIsHeaders := len(event) > 2 && event[0] == phraseEscape && int(event[1]) >= len(parts) && strings.Count(event, "}") == 3
	return parts[1], entityType, key, rest, plainTime && plainType && plainKey && lastIsHeaders
}

// cutQuote returns the text before a closing quote. ok is true if the quote ends s, and the text has no escapes.
func cutQuote(s string) (text string, ok bool) {
	for i := range len(s) {
		if s[i] == '"' || s[i] == '\\' {
			return s[:i], i == len(s)-1
		}
	}
	return "", false
}
