package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const statefulOrders = "auth: {anonymous: true}\ntopics: [{name: orders, reach: published, state: true}, {name: chat, reach: published}]\n"

type stateEvent struct {
	ID      uint64
	Subject string
	Data    json.RawMessage
}

type stateReply struct {
	Cursor   uint64
	Epoch    string
	Complete bool
	Events   []stateEvent
}

// readState waits out a 503, which a busy machine can cause.
func readState(t testing.TB, b *rig.Bridge, path string, header ...string) (s stateReply) {
	t.Helper()
	var r rig.Response
	rig.Eventually(t, "the state is served", func() bool {
		r = b.Get("/state/"+path, header...)
		return r.Status != http.StatusServiceUnavailable
	})
	r.Decode(t, &s)
	return s
}

func (s stateReply) ids() (ids []uint64) {
	for _, e := range s.Events {
		ids = append(ids, e.ID)
	}
	return ids
}

func stateControl(name string) string { return `{"headers":{"control":"` + name + `"}}` }

// stateModel folds events as the manual says. It serves as the model and as a client.
type stateModel struct {
	live   map[[3]string]stateEvent
	starts map[string]uint64
}

func newStateModel(events []stateEvent) *stateModel {
	m := &stateModel{map[[3]string]stateEvent{}, map[string]uint64{}}
	for _, e := range events {
		m.apply(e)
	}
	return m
}

// apply reports false for a snapshot's end whose start it has not seen.
func (m *stateModel) apply(e stateEvent) bool {
	var data struct {
		Type, Key string
		Headers   struct{ Operation, Control string }
	}
	if err := json.Unmarshal(e.Data, &data); err != nil {
		panic(err)
	}
	switch name, op := [3]string{e.Subject, data.Type, data.Key}, data.Headers.Operation+data.Headers.Control; op {
	case "insert", "update":
		m.live[name] = e
	case "delete":
		delete(m.live, name)
	case "snapshot-start":
		m.starts[e.Subject] = e.ID
	default:
		maps.DeleteFunc(m.live, func(_ [3]string, old stateEvent) bool {
			return old.Subject == e.Subject && (op == "reset" || old.ID < m.starts[e.Subject])
		})
		return op == "reset" || m.starts[e.Subject] != 0
	}
	return true
}

func (m *stateModel) events(only string) []stateEvent {
	all := slices.SortedFunc(maps.Values(m.live), func(a, b stateEvent) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(all, func(e stateEvent) bool { return only != "" && e.Subject != only })
}

func sameStateEvents(t testing.TB, what string, got, want []stateEvent) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b stateEvent) bool {
		return a.ID == b.ID && a.Subject == b.Subject && string(a.Data) == string(b.Data)
	}) {
		t.Fatalf("%s: got the ids %v, want %v, or their data differ", what, stateReply{Events: got}.ids(), stateReply{Events: want}.ids())
	}
}

// wantExactState compares a read with the history up to the read's cursor.
func wantExactState(t testing.TB, got stateReply, history []stateEvent, only string, atLeast uint64) {
	t.Helper()
	if !got.Complete || got.Cursor < atLeast {
		t.Fatalf("got complete %v at the cursor %d; want true, at %d or later", got.Complete, got.Cursor, atLeast)
	}
	n, _ := slices.BinarySearchFunc(history, got.Cursor+1, func(e stateEvent, id uint64) int { return cmp.Compare(e.ID, id) })
	sameStateEvents(t, fmt.Sprintf("subject %q at %d", only, got.Cursor), got.Events, newStateModel(history[:n]).events(only))
}

var stateKeys = []string{`"1"`, `"2"`, `"3"`, `"a b.*>/"`, `"\u0000"`, `"鍵"`, `"\u9375"`, `"` + strings.Repeat("k", 1500) + `"`}

func randomStateChange(rng *rand.Rand) (natsSubject string, e stateEvent) {
	e.Subject = []string{"", "a", "a.b", "c"}[rng.IntN(4)]
	entity := fmt.Sprintf(`"type":"t%d","key":%s`, rng.IntN(2), stateKeys[rng.IntN(len(stateKeys))])
	switch n := rng.IntN(40); {
	case n < 26:
		e.Data = fmt.Appendf(nil, `{%s,"value":%d.50,"headers":{"operation":"%s"}}`, entity, rng.Uint64(), []string{"insert", "update"}[n%2])
	case n < 33:
		e.Data = fmt.Appendf(nil, `{%s,"headers":{"operation":"delete"}}`, entity)
	case n < 39:
		e.Data = []byte(stateControl([]string{"snapshot-start", "snapshot-end"}[n%2]))
	default:
		e.Data = []byte(stateControl("reset"))
	}
	return strings.TrimSuffix("orders."+e.Subject, "."), e
}

func TestStateEqualsTheModel(t *testing.T) {
	t.Parallel()
	const seed, retained = 1, 40
	rng := rand.New(rand.NewPCG(seed, 0))
	nats := rig.StartNATS(t)
	settings := statefulOrders + fmt.Sprintf("stream: {max_msgs: %d}\n", retained)
	bridges := []*rig.Bridge{rig.StartBridge(t, nats.URL, settings), rig.StartBridge(t, nats.URL, settings)}
	producer := rig.Connect(t, nats.URL)

	var history []stateEvent
	var last uint64
	var rereads int
	for round := range 80 {
		b, only := bridges[rng.IntN(2)], []string{"", "a", "a.b", "c"}[rng.IntN(4)]
		path := strings.TrimSuffix("orders/"+only, "/")
		start := readState(t, b, path)
		wantExactState(t, start, history, only, last)

		awaited := start.Cursor
		for range rng.IntN(retained / 2) {
			subject, e := randomStateChange(rng)
			e.ID = producer.Publish(subject, string(e.Data))
			if history = append(history, e); only == "" || e.Subject == only {
				awaited = e.ID
			}
		}
		producer.Publish("chat.a", stateControl("reset"))
		last = producer.Publish("orders.a", "not an event")

		// A client continues the state from its cursor.
		client, cursor := newStateModel(start.Events), start.Cursor
		socket := b.Dial(fmt.Sprintf("topic=%s&since=%d&epoch=%s", strings.Replace(path, "/", ":", 1), cursor, start.Epoch))
		if socket.Expect("subscribed").Truncated {
			t.Fatalf("the cursor %d is truncated", cursor)
		}
		for cursor < awaited {
			f := socket.Expect("event")
			if cursor = f.ID; !client.apply(stateEvent{f.ID, f.Subject, f.Data}) {
				again := readState(t, b, path)
				client, cursor, rereads = newStateModel(again.Events), again.Cursor, rereads+1
			}
		}
		socket.Close()
		sameStateEvents(t, fmt.Sprint("the client in round ", round), client.events(only), newStateModel(history).events(only))

		// Neither bridge may fall behind by more than is retained, or the state would rightly be incomplete.
		for _, b := range bridges {
			wantExactState(t, readState(t, b, "orders"), history, "", last)
		}
		if round%30 == 29 {
			b.Restart()
		}
	}
	if len(history) < 10*retained || rereads == 0 {
		t.Fatalf("%d changes and %d re-reads prove too little", len(history), rereads)
	}
}
