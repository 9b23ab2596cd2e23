package presence

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
)

const (
	opInsert, opUpdate, opDelete = "insert", "update", "delete"
	// maxInFlight limits the changes that wait for their acknowledgement.
	maxInFlight = 64
)

// change is one message to write.
type change struct {
	place
	op   string
	info access.Info
	// These are set when another bridge's entity is deleted: its key, and the id of its event.
	goneBridgeKey string
	goneBridgeID  uint64
}

// keyOf returns the key of one of this bridge's entities. The bridge's name comes before the dot.
func (w *Writer) keyOf(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return w.name + "." + base64.RawURLEncoding.EncodeToString(sum[:15])
}

func (w *Writer) encode(c change) []byte {
	b := []byte(`{"type":"` + catalog.PresenceType + `","key":`)
	b, _ = jsontext.AppendQuote(b, cmp.Or(c.goneBridgeKey, w.keyOf(c.identity)))
	if c.op != opDelete {
		b, _ = jsontext.AppendQuote(append(b, `,"value":{"identity":`...), c.identity)
		b = fmt.Appendf(b, `,"info":%s}`, cmp.Or(c.info.JSON, "null"))
	}
	return fmt.Appendf(b, `,"headers":{"operation":"%s"}}`, c.op)
}

// message returns the NATS message for a change, or nil if the topic would reject it. If only
// the client's info is at fault, the message leaves that out, so that the identity is still present.
func (w *Writer) message(c change) *nats.Msg {
	msg := &nats.Msg{Subject: w.opts.Subjects.ToNATS(c.topic, c.subject), Data: w.encode(c), Header: nats.Header{}}
	msg.Header.Set(jetstream.ExpectedStreamHeader, w.opts.Stream)
	if c.goneBridgeID != 0 {
		// Every bridge deletes the entity. The stream stores only the first of those
		// messages, so a late one cannot delete what the owner has written since.
		msg.Header.Set(jetstream.MsgIDHeader, fmt.Sprintf("presence.%s.%d", c.goneBridgeKey, c.goneBridgeID))
	}
	err := w.opts.Catalog.CheckPresence(c.topic, c.subject, msg.Header, msg.Data)
	if c.info.TooLarge {
		err = fmt.Errorf("it is over %d bytes", access.MaxInfoBytes)
	}
	switch {
	case err == nil:
		return msg
	case c.info == access.Info{}:
		w.warnings.Do(func() { w.opts.Logger.Warn("cannot write a presence entry", "topic", c.topic, "error", err) })
		return nil
	}
	w.infoWarnings.Do(func() {
		w.opts.Logger.Warn("left a client's info out of its presence entry", "topic", c.topic, "error", err)
	})
	c.info = access.Info{}
	return w.message(c)
}

// write stores changes, no two of which concern the same entity. It stops at the first
// failure. The next comparison with the state finds whatever is missing.
func (w *Writer) write(ctx context.Context, changes []change) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxInFlight)
	for _, c := range changes {
		if ctx.Err() != nil {
			break
		}
		msg := w.message(c)
		if msg == nil {
			continue
		}
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			ack, err := w.js.PublishMsg(ctx, msg)
			if err != nil {
				return fmt.Errorf("publish to topic %s: %w", c.topic, err)
			}
			if !ack.Duplicate {
				w.table.noteStored(w.list, c, ack.Sequence)
			}
			return nil
		})
	}
	return group.Wait()
}
