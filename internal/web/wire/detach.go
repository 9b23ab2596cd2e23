package wire

import (
	"bytes"

	"github.com/jetbridge/jetbridge/bridge"
)

// largeEvent is the size from which Detach shares an event's bytes instead of copying them.
const largeEvent = 32 << 10

// Detach returns buf[sent:] in parts that do not refer to buf, so that buf can be reused
// while a write waits. buf must hold the encoded items. A large event's part is the event
// itself, or its compressed form, which all readers share; the rest is copied.
func Detach(buf []byte, sent int, items []bridge.Item) (parts [][]byte) {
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
			for _, form := range [][]byte{e.JSON, e.AlreadyDeflated()} {
				if at := bytes.Index(buf, form); at >= 0 && form != nil {
					take(buf[:at], false)
					take(form, true)
					break
				}
			}
		}
	}
	take(buf, false)
	return parts
}
