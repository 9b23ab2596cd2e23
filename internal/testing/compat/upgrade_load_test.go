package compat

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// maxMessages ends the load of a test that is stuck.
const maxMessages = 300_000

// rejected fails the topic's schema. Only today's release notes it in the state's journal.
var rejected = rig.Insert("0", "1")

type event struct {
	id            uint64
	subject, data string
}

func eventOf(f rig.Frame) event { return event{f.ID, f.Subject, string(f.Data)} }

// load publishes through NATS and through both bridges, and records what was acknowledged.
type load struct {
	t        *testing.T
	bridges  [2]*rig.Bridge
	producer *rig.Producer
	serial   atomic.Int64

	mu     sync.Mutex
	stored map[uint64]event
	newest uint64
}

func newLoad(t *testing.T, bridges [2]*rig.Bridge) *load {
	return &load{t: t, bridges: bridges, producer: bridges[0].Producer(), stored: map[uint64]event{}}
}

// start publishes up to 1,200 messages a second until stop is called.
func (l *load) start() (stop func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var producers sync.WaitGroup
	for _, publish := range []func() error{
		l.throughNATS,
		func() error { return l.throughABridge(1) },
		func() error { return l.throughABridge(10) },
	} {
		producers.Go(func() {
			for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil && l.head() < maxMessages; <-tick {
				if err := publish(); err != nil {
					l.t.Error(err)
					return
				}
			}
		})
	}
	return func() {
		cancel()
		producers.Wait()
	}
}

// changes are of keys that change slowly, so that a lost change is not soon overwritten.
func (l *load) changes(count int) (name, subject string, messages []string) {
	var n int64
	for range count {
		n = l.serial.Add(1)
		key := fmt.Sprint(n/500, "-", n%11)
		if n%7 == 0 {
			messages = append(messages, fmt.Sprintf(`{"type":"item","key":%q,"headers":{"operation":"delete"}}`, key))
		} else {
			messages = append(messages, rig.Insert(key, fmt.Sprintf(`"%d é %s"`, n, strings.Repeat("x", 1000))))
		}
	}
	return fmt.Sprint("request-", n), fmt.Sprint(n % 3), messages
}

func (l *load) throughNATS() error {
	_, subject, messages := l.changes(1)
	if l.head()%20 == 0 {
		messages = []string{rejected, messages[0]}
	}
	for _, message := range messages {
		ack, err := l.producer.JS.Publish(context.Background(), "orders."+subject, []byte(message))
		if err != nil {
			return err
		}
		l.record(subject, []string{message}, []uint64{ack.Sequence})
	}
	return nil
}

// throughABridge retries on the other bridge, with the same Idempotency-Key.
func (l *load) throughABridge(count int) (err error) {
	key, subject, messages := l.changes(count)
	for try, deadline := l.head(), time.Now().Add(rig.Patience); time.Now().Before(deadline); try++ {
		var answer published
		if answer, err = post(l.bridges[try%2], key, subject, messages); err == nil {
			l.record(subject, messages, answer.IDs)
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

// repeatAcross checks that one bridge knows a request that the other has stored.
func (l *load) repeatAcross(first, second *rig.Bridge) {
	for _, count := range []int{1, 3} {
		key, subject, messages := l.changes(count)
		stored, err := post(first, key, subject, messages)
		must(l.t, err)
		l.record(subject, messages, stored.IDs)
		again, err := post(second, key, subject, messages)
		if err != nil || !again.Duplicate || !slices.Equal(again.IDs, stored.IDs) {
			l.t.Fatalf("a repeat of %+v gave %+v (%v)", stored, again, err)
		}
	}
}

type published struct {
	IDs       []uint64
	Duplicate bool
}

func post(b *rig.Bridge, key, subject string, messages []string) (answer published, err error) {
	body := strings.Join(messages, ",")
	if len(messages) > 1 {
		body = "[" + body + "]"
	}
	r, err := b.Try("POST", "/publish/orders/"+subject, body, "Authorization", "Bearer "+b.Key, "Idempotency-Key", key)
	if err != nil || r.Status != http.StatusOK {
		return answer, cmp.Or(err, fmt.Errorf("publish: %d %s", r.Status, r.Body))
	}
	return answer, json.Unmarshal([]byte(r.Body), &answer)
}

func (l *load) record(subject string, messages []string, ids []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, id := range ids {
		if _, taken := l.stored[id]; taken {
			l.t.Errorf("two messages were acknowledged as %d", id)
		}
		l.stored[id], l.newest = event{id, subject, messages[i]}, max(l.newest, id)
	}
}

func (l *load) head() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.newest
}

func (l *load) await(more uint64) {
	want := l.head() + more
	rig.Eventually(l.t, "more messages to be stored", func() bool { return l.head() >= want })
}

// events are what a reader of the topic must have got, once the load has stopped.
func (l *load) events() (events []event) {
	for id := range l.head() {
		if e, ok := l.stored[id+1]; !ok {
			l.t.Fatalf("nobody was given the id %d, so a retry was stored twice", id+1)
		} else if e.data != rejected {
			events = append(events, e)
		}
	}
	return events
}

// stateOf applies the events, and returns the latest of each entity in id order.
func stateOf(events []event) []event {
	entities := map[[2]string]event{}
	for _, e := range events {
		_, rest, _ := strings.Cut(e.data, `"key":"`)
		key, _, _ := strings.Cut(rest, `"`)
		entities[[2]string{e.subject, key}] = e
	}
	maps.DeleteFunc(entities, func(_ [2]string, e event) bool { return strings.Contains(e.data, `"delete"`) })
	return slices.SortedFunc(maps.Values(entities), func(a, b event) int { return cmp.Compare(a.id, b.id) })
}
