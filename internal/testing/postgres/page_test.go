//go:build linux

package postgres

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// page follows the state of issues, or of one subject or pattern, by the rules that the manual gives clients.
type page struct {
	t       *testing.T
	subject string
	socket  *rig.Socket

	cursor   uint64
	complete bool
	events   map[string]event
	starts   map[string]uint64
}

func openPage(t *testing.T, b *rig.Bridge, subject string) *page {
	t.Helper()
	p := &page{t: t, subject: subject}
	p.load(b)
	return p
}

func (p *page) read(b *rig.Bridge) state {
	p.t.Helper()
	return readState(p.t, b, strings.TrimSuffix("issues/"+p.subject, "/"))
}

func (p *page) load(b *rig.Bridge) {
	p.t.Helper()
	s := p.read(b)
	p.cursor, p.complete, p.events, p.starts = s.Cursor, s.Complete, map[string]event{}, map[string]uint64{}
	for _, e := range s.Events {
		p.apply(e)
	}
	if p.socket != nil {
		p.socket.Close()
	}
	p.socket = follow(b, fmt.Sprint(strings.TrimSuffix("issues:"+p.subject, ":"), "&since=", p.cursor))
}

// apply returns false if the page must read the state again.
func (p *page) apply(e event) bool {
	name, keepFrom := e.Subject+" "+e.Data.Key, e.ID
	switch e.Data.Headers.Operation + e.Data.Headers.Control {
	case "insert", "update":
		p.events[name] = e
	case "delete":
		delete(p.events, name)
	case "snapshot-start":
		p.starts[e.Subject] = e.ID
	case "snapshot-end":
		if keepFrom = p.starts[e.Subject]; keepFrom == 0 {
			return false
		}
		delete(p.starts, e.Subject)
		fallthrough
	case "reset":
		for name, held := range p.events {
			if held.Subject == e.Subject && held.ID < keepFrom {
				delete(p.events, name)
			}
		}
		p.complete = p.complete || p.subject == e.Subject
	}
	return true
}

// wantState lets the page handle all that has been published, and compares it with a fresh read.
func (p *page) wantState(b *rig.Bridge, complete bool) {
	p.t.Helper()
	// The delete of an entity that never existed shows where the events end.
	last := b.Publish(strings.TrimSuffix("issues."+strings.ReplaceAll(p.subject, "*", "any"), "."), `{"type":"issues","key":"none","headers":{"operation":"delete"}}`)
	for p.cursor < last {
		e := eventOf(p.t, p.socket.Expect("event"))
		if p.cursor = e.ID; !p.apply(e) {
			p.load(b)
		}
	}
	shown := entities{}
	for name, e := range p.events {
		shown[name] = string(e.Data.Value)
	}
	fresh := p.read(b)
	if diff := difference(shown, fresh.entities()); diff != "" || p.complete != complete || fresh.Complete != complete {
		p.t.Fatalf("the page of %q says complete: %v, and a fresh read %v, want %v%s", p.subject, p.complete, fresh.Complete, complete, diff)
	}
}

// createStream makes the stream SHOP, which takes no atomic batches.
func createStream(t *testing.T, natsURL string, maxMsgSize int32) {
	t.Helper()
	_, err := rig.Connect(t, natsURL).JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "SHOP", Subjects: []string{"issues", "issues.>"}, AllowDirect: true, MaxMsgSize: maxMsgSize,
	})
	must(t, err)
}
