package faults

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// subjects are all that producers publish to.
var subjects = []Filter{{"orders", "a"}, {"orders", "b"}, {"orders", "c"}, {"orders", "a.deep"}, {"chat", "a"}, {"chat", "b"}}

// ledger is the truth about the stream, learned from NATS alone: from acks, and by
// looking up the ids that no ack named.
type ledger struct {
	*cluster

	mu       sync.Mutex
	sent     map[string]Message // by Nats-Msg-Id
	log      []*Message         // by id
	removals []Removal
	retries  int // publishes that got no ack
}

func newLedger(c *cluster) *ledger {
	return &ledger{cluster: c, sent: map[string]Message{}, log: []*Message{nil}}
}

// head is the highest id known to be stored.
func (l *ledger) head() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return uint64(len(l.log) - 1)
}

// record notes that an id holds the named message.
func (l *ledger) record(id uint64, name string, acked time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for uint64(len(l.log)) <= id {
		l.log = append(l.log, nil)
	}
	name, _, _ = strings.Cut(name, "-") // a probe's messages are all alike
	m, known := l.sent[name]
	if !known {
		return
	}
	if old := l.log[id]; old != nil {
		if old.Sent != m.Sent {
			l.t.Errorf("NATS gave id %d to both %+v and %+v", id, *old, m)
		}
		acked = max(acked, old.Acked)
	}
	m.Acked = acked
	l.log[id] = &m
}

// complete looks up every retained id that no ack has named yet, and returns the
// stream's state. It comes before each removal, after which nobody could.
func (l *ledger) complete() jetstream.StreamState {
	_, info := l.leader()
	for id := max(info.State.FirstSeq, 1); id <= info.State.LastSeq; id++ {
		l.mu.Lock()
		known := id < uint64(len(l.log)) && l.log[id] != nil
		l.mu.Unlock()
		if !known {
			l.record(id, l.lookUp(id), 0)
		}
	}
	return info.State
}

// draft is a message that may be published. Its name is its Nats-Msg-Id.
type draft struct {
	name string
	body []byte
}

func (l *ledger) prepare(to Filter, op, key string, pad int) draft {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := fmt.Sprint("m", len(l.sent))
	body := compose(op, key, name+strings.Repeat(".", pad))
	// Any JSON could have been an event of chat. On orders, which has state, it would have to name an entity.
	lost := op == "" && (to.Topic == "chat" || key != "")
	l.sent[name] = Message{Topic: to.Topic, Subject: to.Subject, Op: op, Key: key, Lost: lost, Digest: crc32.ChecksumIEEE(body), Sent: now()}
	return draft{name, body}
}

// attempt publishes once, through one node, and returns the id.
func (l *ledger) attempt(ctx context.Context, node int, to Filter, d draft) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	ack, err := l.clients[node].JS.Publish(ctx, l.named(to).Topic+"."+to.Subject, d.body, jetstream.WithMsgID(d.name), jetstream.WithRetryAttempts(0))
	if err != nil {
		return 0, err
	}
	l.record(ack.Sequence, d.name, now())
	return ack.Sequence, nil
}

// publish tries the nodes in turn, with one Nats-Msg-Id, until it has an ack or has
// used its attempts. It returns the id, or 0.
func (l *ledger) publish(ctx context.Context, node *int, to Filter, op, key string, pad, attempts int) uint64 {
	d := l.prepare(to, op, key, pad)
	for range attempts {
		if id, err := l.attempt(ctx, *node, to, d); err == nil {
			return id
		}
		l.mu.Lock()
		l.retries++
		l.mu.Unlock()
		if *node = (*node + 1) % 3; !pause(ctx, 100*time.Millisecond) {
			break
		}
	}
	return 0
}

// mustPublish stores an insert and returns its id.
func (l *ledger) mustPublish(node int, to Filter) uint64 {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), rig.Patience)
	defer cancel()
	id := l.publish(ctx, &node, to, "insert", "mark", 0, untilAcked)
	if id == 0 {
		l.t.Fatal("the cluster takes no writes")
	}
	return id
}

const untilAcked = 1 << 30

func compose(op, key, value string) []byte {
	switch op {
	case "":
		if key == "" {
			return fmt.Appendf(nil, `{"no State Protocol message":%q}`, value)
		}
		op = "misspelled"
	case "reset", "snapshot-start", "snapshot-end":
		return fmt.Appendf(nil, `{"headers":{"control":%q}}`, op)
	}
	return fmt.Appendf(nil, `{"type":"item","key":%q,"value":%q,"headers":{"operation":%q}}`, key, value, op)
}

// produce publishes a mix of messages until ctx ends. It gives up on some after one
// attempt, which may or may not have stored them.
func (l *ledger) produce(ctx context.Context, rng *rand.Rand, every time.Duration, maxPad int) {
	node := rng.IntN(3)
	for pause(ctx, every) {
		op, key := "update", fmt.Sprint("k", rng.IntN(12))
		if rare := []string{"", "reset", "snapshot-start", "snapshot-end"}; rng.IntN(16) == 0 {
			op = pick(rng, rare)
		} else if rng.IntN(3) == 0 {
			op = pick(rng, []string{"insert", "delete"})
		}
		if op == "" && rng.IntN(2) == 0 {
			key = ""
		}
		attempts := pick(rng, []int{1, untilAcked, untilAcked})
		l.publish(ctx, &node, pick(rng, subjects), op, key, rng.IntN(maxPad), attempts)
	}
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// audit reads what the stream holds in the end, so that a loss by NATS is not blamed on the bridge.
// It uses no consumer, because one that is created during an election may never deliver.
func (l *ledger) audit(h History) {
	l.t.Helper()
	node, _ := l.leader()
	removed := h.RemovalTimes()
	var stored storedMessage
	for id := uint64(1); id <= h.head(); id++ {
		if stored.Seq < id {
			stored = l.firstFrom(node, id)
		}
		switch m := h.Log[id]; {
		case stored.Seq != id:
			if removed[id] == never {
				l.t.Errorf("NATS lost message %d, which nobody removed", id)
				return
			}
		case m == nil && bytes.Equal(stored.Data, compose("reset", "", "")):
			// A bridge published it for an erasure, and it came after the purge.
		case m == nil || m.Digest != crc32.ChecksumIEEE(stored.Data):
			l.t.Errorf("NATS holds %.80s as message %d, which was acknowledged as %+v", stored.Data, id, m)
			return
		}
	}
}
