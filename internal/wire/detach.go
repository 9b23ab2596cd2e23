package wire

import (
	"bytes"

	"github.com/jetbridge/jetbridge/internal/session"
)

// largeEvent is the size from which a write that waits keeps no copy of an event.
const largeEvent = 32 << 10

// Detach returns what follows the first sent bytes of buf, in parts that do not refer to
// buf. It is for a write that may have to wait, and buf is the framing of items. A large
// event's part is the event itself, which all readers share; the rest is copied.
func Detach(buf []byte, sent int, items []session.Item) (parts [][]byte) {
	// take appends the unsent bytes of the next part of buf.
	take := func(part []byte, shared bool) {
		skip := min(sent, len(part))
		buf, sent = buf[len(part):], sent-skip
		if part = part[skip:]; !shared {
			part = bytes.Clone(part)
		}
		if len(part) > 0 {
			parts = append(parts, part)
		}
	}
	for i := range items {
		if e := items[i].Event; e != nil && len(e.JSON) >= largeEvent {
			if at := bytes.Index(buf, e.JSON); at >= 0 {
				take(buf[:at], false)
				take(e.JSON, true)
			}
		}
	}
	take(buf, false)
	return parts
}
