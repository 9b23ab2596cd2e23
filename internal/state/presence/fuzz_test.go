package presence

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

const topicName, maxDepth = "online", 32

// memoryStream is a stream with its state, whose writes fail on demand. It reads messages as a bridge does.
type memoryStream struct {
	jetstream.JetStream
	catalog *catalog.Catalog
	// A refused message is not stored. One whose acknowledgement is lost is.
	refuses, losesAcks bool

	mu       sync.Mutex
	head     uint64
	entities map[[2]string]string // the event of each subject and key
}

func (s *memoryStream) PublishMsg(_ context.Context, m *nats.Msg, _ ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refuses {
		return nil, errors.New("refused")
	}
	s.head++
	stored := event.Message{ID: s.head, Subject: m.Subject, Header: m.Header, Body: m.Data}
	topic, subject := s.catalog.Route("", stored)
	e, err := s.catalog.Decode(topic, subject, stored)
	if err != nil {
		panic(fmt.Sprintf("readers reject %s: %v", m.Data, err))
	}
	if name := [2]string{subject, e.Change.Key}; e.Change.Op == opDelete {
		delete(s.entities, name)
	} else {
		s.entities[name] = string(e.JSON)
	}
	if s.losesAcks {
		return nil, nats.ErrTimeout
	}
	return &jetstream.PubAck{Sequence: s.head}, nil
}

func (s *memoryStream) Conn() *nats.Conn               { return nil }
func (s *memoryStream) Events(yield func(string) bool) { maps.Values(s.entities)(yield) }
func (s *memoryStream) Complete() bool                 { return true }
func (s *memoryStream) Close()                         {}

// shown returns the info of each entity, as a client reads it.
func (s *memoryStream) shown(t *testing.T) map[place]string {
	shown := map[place]string{}
	for text := range s.Events {
		var e struct {
			Subject string
			Data    struct {
				Value struct {
					Identity string
					Info     json.RawMessage
				}
			}
		}
		if err := json.Unmarshal([]byte(text), &e); err != nil || strings.ContainsAny(text, "\r\n") {
			t.Fatalf("%q is not one line of JSON: %v", text, err)
		}
		shown[place{topicName, e.Subject, e.Data.Value.Identity}] = string(e.Data.Value.Info)
	}
	if len(shown) != len(s.entities) {
		t.Fatalf("an identity has two entities: %q", s.entities)
	}
	return shown
}

type othersGone struct{ peerGroup }

func (othersGone) Gone(string) bool { return true }

func newCatalog(f *testing.F) *catalog.Catalog {
	c, err := catalog.New([]catalog.Topic{{Name: topicName, Reach: catalog.Published, Presence: true}}, catalog.Limits{MaxEventBytes: 1 << 20, MaxEventDepth: maxDepth})
	if err != nil {
		f.Fatal(err)
	}
	return c
}

func newMemoryWriter(c *catalog.Catalog, limits Limits) (*Writer, *memoryStream) {
	s := &memoryStream{catalog: c, entities: map[[2]string]string{}}
	return NewTable(limits).NewWriter(s, Options{
		Subjects: subject.NewMap("", nil), Topics: []string{topicName}, Catalog: c, Logger: slog.New(slog.DiscardHandler),
		Read: func(context.Context, string) (View, error) { return s, nil },
	}), s
}

// round is a turn of the writer's loop with a repair.
func round(t *testing.T, w *Writer) error {
	return errors.Join(w.write(t.Context(), w.table.takeChanges(w.list)), w.repair(t.Context(), topicName))
}

// Whatever its texts, an entry is one entity with exactly those texts, is written once, and goes with its owner.
func FuzzEntry(f *testing.F) {
	c := newCatalog(f)
	f.Add("room", "ann", []byte(`{"name": "Ann", "n": 9007199254740993}`))
	f.Add(`a.b"\`, "\",\"info\":1}\n\u2028\x00", []byte("[\n\"\\n\"]"))
	f.Add("é", "a.b", []byte(`1},"headers":{"operation":"delete"}`))
	f.Add("r", "twice", []byte(`{"a":1,"a":2}`))
	f.Add("r", "deep", []byte(strings.Repeat("[", maxDepth)+strings.Repeat("]", maxDepth)))
	f.Add("r", "large", []byte(`"`+strings.Repeat("x", access.MaxInfoBytes)+`"`))
	f.Fuzz(func(t *testing.T, subj, identity string, claim []byte) {
		if subject.Check(subj) != nil || identity == "" || len(identity) > 1024 || !utf8.ValidString(identity) {
			return // No subscription has these.
		}
		w, s := newMemoryWriter(c, Limits{MaxBytes: 1 << 20, MaxPerIdentity: 1})
		info := access.NewInfo(claim)
		if why := w.table.Join(subject.Filter{Topic: topicName, Subject: subj}, access.Caller{Identity: identity, Credential: &access.Credential{Info: info}}); why != nil {
			t.Fatal(why)
		}
		if err := errors.Join(round(t, w), round(t, w)); err != nil || s.head != 1 {
			t.Fatalf("%d writes, %v", s.head, err)
		}
		want := "null"
		if asValue := `{"type":"presence","key":"k","value":{"identity":"","info":` + info.JSON + `},"headers":{"operation":"insert"}}`; c.CheckPresence(topicName, subj, nil, []byte(asValue)) == nil {
			want = info.JSON
		}
		if got := s.shown(t); !maps.Equal(got, map[place]string{{topicName, subj, identity}: want}) {
			t.Fatalf("got %q, want the info %s", got, want)
		}

		survivor := NewTable(Limits{}).NewWriter(s, w.opts)
		survivor.bridges = othersGone{survivor.bridges}
		if err := round(t, survivor); err != nil || len(s.entities) != 0 {
			t.Fatalf("another bridge left %q, %v", s.entities, err)
		}
	})
}

// The steps of FuzzRepair. Each is followed by a byte that chooses a subject, an identity and an info, or a time.
const (
	stepJoin = iota
	stepLeave
	stepWait
	stepWrite
	stepRefusedWrite
	stepUnacknowledgedWrite
	stepRepair
	stepTakenForGone
	stepCount
)

// After any arrivals, departures and faults, two rounds make the state equal to who is subscribed.
func FuzzRepair(f *testing.F) {
	c := newCatalog(f)
	f.Add([]byte{stepJoin, 0, stepWrite, 0, stepJoin, 16, stepRefusedWrite, 0}) // a new info that NATS refuses
	f.Add([]byte{stepJoin, 0, stepUnacknowledgedWrite, 0, stepLeave, 0, stepWait, 70, stepRefusedWrite, 0})
	f.Add([]byte{stepJoin, 0, stepJoin, 1, stepJoin, 2, stepJoin, 5, stepWrite, 0, stepTakenForGone, 0, stepLeave, 1, stepRepair, 0})
	f.Fuzz(func(t *testing.T, steps []byte) {
		synctest.Test(t, func(t *testing.T) {
			limits := Limits{MaxBytes: 6 * (entryOverhead + 9), MaxPerIdentity: 2}
			w, s := newMemoryWriter(c, limits)
			subscriptions, want := map[place]int{}, map[place]string{}
			for ; len(steps) > 1; steps = steps[2:] {
				step, n := steps[0]%stepCount, steps[1]
				p, info := place{topicName, fmt.Sprint(n % 4), fmt.Sprint(n / 4 % 4)}, access.Info{JSON: fmt.Sprint(n / 16 % 4)}
				filter := subject.Filter{Topic: topicName, Subject: p.subject}
				switch step {
				case stepJoin:
					if why := w.table.Join(filter, access.Caller{Identity: p.identity, Credential: &access.Credential{Info: info}}); why == nil {
						subscriptions[p]++
						want[p] = info.JSON
					} else if subscriptions[p] > 0 {
						t.Fatalf("%v is present, but was refused: %v", p, why)
					}
				case stepLeave:
					if subscriptions[p] > 0 {
						subscriptions[p]--
						w.table.Leave(filter, p.identity)
					}
				case stepWait:
					time.Sleep(time.Duration(n) * 100 * time.Millisecond)
				case stepWrite, stepRefusedWrite, stepUnacknowledgedWrite:
					s.refuses, s.losesAcks = step == stepRefusedWrite, step == stepUnacknowledgedWrite
					_ = w.write(t.Context(), w.table.takeChanges(w.list)) // The fault lasts until the next write.
				case stepRepair:
					_ = w.repair(t.Context(), topicName)
				case stepTakenForGone:
					clear(s.entities)
				}
				if got := w.table.Stats(); got.Bytes > limits.MaxBytes || w.table.byIdentity[p.identity] > limits.MaxPerIdentity {
					t.Fatalf("over a limit: %+v, %v", got, w.table.byIdentity)
				}
			}

			s.refuses, s.losesAcks = false, false
			time.Sleep(grace)
			maps.DeleteFunc(want, func(p place, _ string) bool { return subscriptions[p] == 0 })
			if err := errors.Join(round(t, w), round(t, w)); err != nil || !maps.Equal(s.shown(t), want) {
				t.Fatalf("got %v, want %v (%v)", s.shown(t), want, err)
			}
			if got := w.table.Stats(); got.Entries != len(want) || got.Bytes != int64(len(want))*(entryOverhead+9) {
				t.Fatalf("got %+v for %v", got, want)
			}
			head := s.head
			if err := errors.Join(round(t, w), round(t, w)); err != nil || s.head != head {
				t.Fatalf("a state that is right cost %d writes (%v)", s.head-head, err)
			}
		})
	})
}
