package sse

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// idText matches an SSE id, which an EventSource sends back as Last-Event-ID. It has
// an epoch, which may be empty, a cursor, and perhaps a proof.
var idText = regexp.MustCompile(`^([!-~]{0,64}):(\d{1,16})(?::(\w+\.\w+))?$`)

// parseID returns nil for the empty id.
func parseID(text string) (*event.Position, error) {
	if text == "" {
		return nil, nil
	}
	if parts := idText.FindStringSubmatch(text); parts != nil {
		cursor, _ := strconv.ParseUint(parts[2], 10, 64)
		if proof, err := event.ParseProof(parts[3]); err == nil && cursor <= event.MaxID {
			return &event.Position{Epoch: parts[1], ID: cursor, Proof: proof}, nil
		}
	}
	return nil, refusal.New(refusal.Invalid, "Last-Event-ID is not an id that the bridge sent; to resume after an event's id, put since in the URL")
}

// plainFraming writes the plain framing with SSE ids. A response can be cut after any line. So once
// the client has the message that carries an id, resuming from that id must skip no event of any subscription.
type plainFraming struct {
	// id is the latest SSE id that the client has, or nil.
	id *event.Position
	// started is set once the id has been moved to a position at which the subscriptions resume.
	// Until then the session's cursor says nothing about them.
	started   bool
	lastEvent uint64 // the id of the last event written, so that its copy for another subscription is skipped
	// proofText is the text of proof, which many ids in a row share.
	proof     event.Proof
	proofText string
}

// encode appends the SSE messages for items, up to the first that ends the response, which it returns.
func (p *plainFraming) encode(b []byte, items []bridge.Item, client wire.Client) (_ []byte, last *bridge.Item) {
	// A subscription that ends loses its queued events. The items that were queued behind those events are in
	// the same batch as the Unsubscribed or Ended item, and must not move the SSE id past the lost events.
	withdrawn := slices.ContainsFunc(items, func(item bridge.Item) bool { return item.Kind == bridge.Unsubscribed })
	mayHaveDropped := withdrawn || len(items) > 0 && items[len(items)-1].Kind == bridge.Ended

	proof := newestProof(items)
	var resumed *event.Position // the latest Resume among the batch's notices
	for i := range items {
		switch item := &items[i]; item.Kind {
		case bridge.Delivered:
			// The subscriptions share a cursor, so the copies of an event for two of them are adjacent.
			if !withdrawn && item.Event.ID != p.lastEvent {
				p.lastEvent, p.id.ID, p.id.Proof = item.Event.ID, item.Event.ID, proof
				b = appendData(p.appendID(b), wire.Message{Body: item.Event.JSON})
			}
		case bridge.Subscribed:
			p.lastEvent = 0 // A new generation of the stream may use the id again.
			if item.Resume != nil {
				// A truncated notice may have been queued behind lost events. Any other comes before them all.
				if resumed = item.Resume; !mayHaveDropped || !item.Truncated {
					b = p.moveTo(b, *resumed)
				}
			}
			b = appendData(b, wire.Message{Body: wire.Subscribed(item)})
		case bridge.Unsubscribed:
			b = appendData(b, wire.Message{Body: wire.Unsubscribed(item.Sub)})
			// A plain response ends with any of its subscriptions, after the notices of all that ended together.
			if i+1 == len(items) || items[i+1].Kind != bridge.Unsubscribed {
				return b, item
			}
		case bridge.Ping, bridge.Ended:
			// Both have a cursor that is safe to resume from. It belongs to the epoch of the last subscribed notice.
			if !withdrawn && (resumed != nil || p.started) {
				epochOf := cmp.Or(resumed, p.id)
				b = append(p.moveTo(b, event.Position{Epoch: epochOf.Epoch, ID: item.ID, Proof: item.Proof}), '\n')
			}
		}
		if last := client.Ending(&items[i]); last != nil {
			return b, last
		}
	}
	return b, nil
}

// newestProof returns the proof of the last event of a batch, which serves for the cursors before it too.
// Writing each event's own proof would take longer than all the rest of its delivery.
func newestProof(items []bridge.Item) event.Proof {
	for i := len(items) - 1; i >= 0; i-- {
		if e := items[i].Event; e != nil {
			return event.ProofOf(e.ID, e.Stored)
		}
	}
	return event.Proof{}
}

func (p *plainFraming) moveTo(b []byte, id event.Position) []byte {
	p.id, p.started = &id, true
	return p.appendID(b)
}

func (p *plainFraming) appendID(b []byte) []byte {
	if p.id == nil {
		return b
	}
	b = append(append(append(b, "id: "...), p.id.Epoch...), ':')
	if b = strconv.AppendUint(b, p.id.ID, 10); !p.id.Proof.IsZero() {
		if p.proof != p.id.Proof {
			p.proof, p.proofText = p.id.Proof, p.id.Proof.String()
		}
		b = append(append(b, ':'), p.proofText...)
	}
	return append(b, '\n')
}
