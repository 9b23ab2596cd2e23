package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

type sampleMessage struct {
	Name, Body   string
	Event        bool
	DataContains string `json:"data_contains"`
	OccurredAt   string `json:"occurred_at"`
	ReasonNames  string `json:"reason_names"`
}

func sampleMessages(t *testing.T) (samples []sampleMessage) {
	t.Helper()
	file, err := os.ReadFile("../../catalog/schema/testdata/messages.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(file) {
		var m sampleMessage
		if err := json.Unmarshal(line, &m); err != nil {
			t.Fatal(err)
		}
		samples = append(samples, m)
	}
	return samples
}

type rejectedEntry struct {
	ID          uint64
	NATSSubject string `json:"nats_subject"`
	Reason      string
	Body        *string
	BodyBase64  []byte `json:"body_base64"`
}

func rejectedAt(t *testing.T, b *rig.Bridge) []rejectedEntry {
	t.Helper()
	var answer struct{ Rejected []rejectedEntry }
	b.Keyed("GET", "/admin/rejected", "").Decode(t, &answer)
	return answer.Rejected
}

// replayFromStart opens a socket at since=0, which must not be truncated.
func replayFromStart(t *testing.T, b *rig.Bridge) *rig.Socket {
	t.Helper()
	s := b.Dial("topic=orders&since=0")
	if f := s.Expect("subscribed"); f.Truncated {
		t.Fatalf("nothing was removed, yet %s", f.Raw)
	}
	return s
}

func wantSameBytes(t *testing.T, s *rig.Socket, live []rig.Frame) {
	t.Helper()
	for _, want := range live {
		if got := s.ExpectEventsAmidLosses(want.ID)[0]; got.Raw != want.Raw {
			t.Fatalf("replayed %.300s\nbut live it was %.300s", got.Raw, want.Raw)
		}
	}
}

func TestEverySampleMessageHasItsOutcomeLiveAndOnReplay(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders)
	plain, kiosk := b.Dial("topic=orders"), b.DialKiosk("topic=orders")
	plain.Expect("subscribed")
	kiosk.Expect("welcome", "subscribed", "confirm_subscription")

	samples := map[uint64]sampleMessage{}
	var valid, invalid []uint64
	for _, m := range append(sampleMessages(t), sampleMessage{Name: "the last", Body: rig.Insert("k", "1"), Event: true}) {
		id := b.Publish("orders.42", m.Body)
		if samples[id] = m; m.Event {
			valid = append(valid, id)
		} else {
			invalid = append(invalid, id)
		}
	}
	if len(valid) < 10 || len(invalid) < 10 {
		t.Fatalf("the samples hold only %d events and %d others", len(valid), len(invalid))
	}

	live := plain.ExpectEventsAmidLosses(valid...)
	for _, f := range live {
		m := samples[f.ID]
		var sent, got bytes.Buffer
		if json.Compact(&sent, []byte(strings.TrimPrefix(m.Body, "\ufeff"))) != nil || json.Compact(&got, f.Data) != nil ||
			sent.String() != got.String() || !strings.Contains(string(f.Data), m.DataContains) {
			t.Errorf("%s: sent %s, got %s", m.Name, m.Body, f.Data)
		}
		if m.OccurredAt != "" && f.OccurredAt != m.OccurredAt || f.Subject != "42" {
			t.Errorf("%s: got %s, want subject 42 and occurred_at %s", m.Name, f.Raw, m.OccurredAt)
		}
	}
	wantSameBytes(t, kiosk, live)
	wantSameBytes(t, replayFromStart(t, b), live)

	rejected := rejectedAt(t, b)
	slices.Reverse(rejected)
	if len(rejected) != len(invalid) {
		t.Fatalf("%d are listed as rejected, want %d", len(rejected), len(invalid))
	}
	for i, r := range rejected {
		m := samples[invalid[i]]
		if r.ID != invalid[i] || r.NATSSubject != "orders.42" || r.Body == nil || *r.Body != m.Body {
			t.Errorf("%s is listed as %+v", m.Name, r)
		}
		if r.Reason == "" || strings.Contains(r.Reason, "\n") || !strings.Contains(r.Reason, m.ReasonNames) {
			t.Errorf("%s: the reason %q is not one line that names %q", m.Name, r.Reason, m.ReasonNames)
		}
		b.WaitLog(fmt.Sprintf("id=%d nats_subject=orders.42 reason=", r.ID))
	}
	if got := b.Metric("jetbridge_rejected_total"); got != float64(len(invalid)) {
		t.Errorf("%v are counted as rejected, want %d", got, len(invalid))
	}

	// A new process with next to no cache has to replay from the stream itself.
	b.Env = append(b.Env, "JETBRIDGE_LIMITS_CACHE_BYTES=1KiB")
	b.Producer().PublishMany("orders.later", rig.Insert("k", "1"), 1001)
	b.Restart()
	wantSameBytes(t, replayFromStart(t, b), live)
	if b.Metric("jetbridge_log_reads_total") == 0 {
		t.Error("the replay did not come from the stream")
	}
}
