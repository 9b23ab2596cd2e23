package bridge_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
)

// These steps of the simulation change the stream.

// The bodies of the simulation's messages. A rejected change lacks nothing but the setting lenient.
const (
	rejectedChange = `{"type":"t","key":"k","value":1,"headers":{"operation":"upsert"}}`
	garbage        = "not JSON"
)

func (w *world) drawMessage() event.Message {
	m := event.Message{Subject: pick(w, "a.x", "a.x", "a.y", "a", "b.x", "b.y"), Body: []byte(change), Header: map[string][]string{}}
	switch w.rand.IntN(24) {
	case 0:
		m.Body = []byte(rejectedChange)
	case 1:
		m.Body, m.Header[event.LostHeader] = nil, []string{"set aside"}
	case 2:
		m.Body = []byte(garbage)
	case 3:
		m.Subject = "foreign.x"
	}
	if strings.HasPrefix(m.Subject, "b") && w.rand.IntN(4) == 0 {
		m.Header[event.AudienceHeader] = []string{"ann"}
	}
	return m
}

func (w *world) publish() {
	var messages []event.Message
	text := ""
	for i := range pick(w, 1, 1, 2, 3, 6) {
		m := w.drawMessage()
		messages = append(messages, m)
		text += fmt.Sprintf(" %d:%s", w.stream.History().Last()+1+uint64(i), m.Subject)
		if string(m.Body) != change || len(m.Header) > 0 {
			text += fmt.Sprintf("(%.8s%v)", m.Body[min(len(m.Body), 55):], m.Header)
		}
	}
	w.note("publish%s", text)
	w.stream.Publish(messages...)
}

func (w *world) publishAndFollow() {
	w.publish()
	w.settle()
	w.deliverAllButReads()
}

// drawID returns an id from the one before the stream's first to its last.
func (w *world) drawID() uint64 {
	h := w.stream.History()
	return h.Origin - 1 + w.rand.Uint64N(h.Last()+2-h.Origin)
}

// drawHole returns the first id of a hole. If the stream has none, it returns otherwise.
func (w *world) drawHole(otherwise uint64) uint64 {
	h := w.stream.History()
	var holes []uint64
	for id := h.Origin + 1; id <= h.Last(); id++ {
		if h.At(id).Removed && !h.At(id-1).Removed {
			holes = append(holes, id)
		}
	}
	if len(holes) == 0 {
		return otherwise
	}
	return pick(w, holes...)
}

func (w *world) remove(how string, match func(event.Message) bool) []*memlog.Record {
	removed := w.stream.Remove(match)
	var ids []uint64
	for _, r := range removed {
		ids = append(ids, r.ID)
	}
	w.note("%s %v", how, ids)
	w.seenTooManyHoles = w.seenTooManyHoles || w.log.Managed && w.stream.History().Holes() > w.log.MaxListed
	return removed
}

func (w *world) deleteOne() {
	id := pick(w, w.drawID(), w.stream.History().Last()-1)
	w.remove("delete", func(m event.Message) bool { return m.ID == id })
}

// purge mostly ends at an edge, where an off-by-one would show: a hole, or near the head.
func (w *world) purge() {
	h, id := w.stream.History(), w.drawID()
	switch w.rand.IntN(3) {
	case 0:
		id = w.drawHole(id)
	case 1:
		id = h.Last() - min(h.Last(), w.rand.Uint64N(4))
	}
	w.remove("purge", func(m event.Message) bool { return m.ID <= id })
}

func (w *world) erase() {
	if !w.log.Managed {
		return
	}
	subj, h, feed := pick(w, "a.x", "a.y", "b.x"), w.stream.History(), w.bridge.Feed("")
	removed := w.remove("erase", func(m event.Message) bool { return m.Subject == subj })
	if w.followed != h || feed.Ready() != nil {
		return // The sidecar erases only while it follows the stream.
	}
	w.call(func(ctx context.Context) func() {
		err := feed.DropRemoved(ctx)
		return func() {
			if err != nil || w.followed != h {
				return
			}
			w.note("erased %s", subj)
			w.saw(map[bool]string{false: "erasure", true: "erasure with too many holes"}[uint64(len(removed)) > w.log.MaxListed+1])
			for _, r := range removed {
				w.erased[r] = true
			}
			for _, r := range w.readers {
				r.noteQueued()
			}
		}
	})
}

func (w *world) rollBack() {
	h, id := w.stream.History(), max(w.drawID(), w.drawID())
	for h.At(id) != nil && h.At(id).Continues {
		id++ // NATS keeps a batch whole.
	}
	if id < h.Last() {
		w.note("roll back to %d", id)
		w.stream.RollBack(id)
		w.histories = append(w.histories, w.stream.History())
	}
}

func (w *world) replace() {
	w.note("replace")
	w.stream.Replace(pick[uint64](w, 1, 100))
	w.histories = append(w.histories, w.stream.History())
}
