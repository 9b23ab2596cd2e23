package memlog_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/memlog"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
	"github.com/jetbridge/jetbridge/jetstream"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// follower writes down what a log reports.
type follower struct {
	mu       sync.Mutex
	attached bool
	at       uint64
	story    string
	stored   map[uint64]event.Proof
}

func (f *follower) Attach(_ context.Context, a bridge.Attachment) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attached, f.at, f.story = true, a.From, f.story+fmt.Sprintf("attach after %d, break %d;", a.From, a.Break)
	return nil
}

func (f *follower) Detach(error) {}

func (f *follower) Append(p bridge.Page) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.at, f.story = p.Through, f.story+describe(p.Messages)
	for _, m := range p.Messages {
		f.stored[m.ID] = event.ProofOf(m.ID, m.Stored)
	}
}

func describe(messages []event.Message) (text string) {
	for _, m := range messages {
		text += fmt.Sprintf("%d %s %s %v;", m.ID, m.Subject, m.Body, m.Transaction)
	}
	return text
}

// observe returns all that a log says about a stream whose last id is known, once its follower has reached that.
func observe(t *testing.T, log bridge.Log, f *follower, last, after uint64) string {
	rig.Eventually(t, "the follower", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		_, err := log.Bounds(t.Context())
		return f.attached && f.at == last && err == nil
	})
	b, holes, err := log.ListHoles(t.Context())
	if again := must(log.Bounds(t.Context())); err != nil || again != b || b.Newest != f.stored[last] {
		t.Fatalf("%T: the bounds are %+v and %+v, with %v as the newest message: %v", log, b, again, f.stored[last], err)
	}
	text := fmt.Sprintf("followed: %s\nbounds: %d %d %d %d %v\n", f.story, b.Origin, b.First, b.Last, b.Holes, holes)
	for _, filter := range []subject.Filter{{}, {Topic: "t"}, {Topic: "t", Subject: "x"}, {Topic: "t", Subject: "*", Pattern: true}, subject.NoSubject("t")} {
		for at := after; at < last; {
			var p bridge.Page
			if filter.Topic == "" {
				p = must(log.Read(t.Context(), at, last))
			} else {
				p = must(log.ReadMatching(t.Context(), filter, at, last, 100))
			}
			if p.Through <= at || p.Through > last || p.First != b.First || p.Last != b.Last || p.Holes != b.Holes {
				t.Fatalf("%T: the page after %d is %+v, with the bounds %+v", log, at, p, b)
			}
			text, at = text+describe(p.Messages), p.Through
		}
		text += "\n"
	}
	return text
}

func TestMain(m *testing.M) {
	suite.Parallel(12)
	m.Run()
}

func TestTheLogInMemoryBehavesAsJetStreamDoes(t *testing.T) {
	server := natstest.Start(t)
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			compareLogs(t, server, seed)
		})
	}
}

// compareLogs makes the same random changes to a stream and to a log in memory, and compares them after each.
func compareLogs(t *testing.T, server *natstest.Server, seed uint64) {
	nc, producer := server.Connect(t), rig.Connect(t, server.URL())
	random, name, origin := rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("s", seed), 1+99*(seed%2)
	memory := memlog.NewStream(origin)
	logs := []bridge.Log{
		must(jetstream.New(nc, jetstream.Options{Name: name, SubjectPrefix: name, FirstID: origin, Logger: slog.New(slog.DiscardHandler)})),
		&memlog.Log{Stream: memory, MaxListed: bridge.MaxListedHoles, Network: func(ctx context.Context, _ string) memlog.Choice {
			return memlog.Choice{PageIDs: 3, Err: ctx.Err()}
		}},
	}
	followers := []*follower{{stored: map[uint64]event.Proof{}}, {stored: map[uint64]event.Proof{}}}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for i, log := range logs {
		running.Go(func() {
			_ = log.Follow(ctx, bridge.Spec{Topics: []string{"t", "u"}, MaxEventBytes: 1024}, followers[i])
		})
	}
	drawID := func() uint64 { return origin - 1 + random.Uint64N(memory.History().Last()+2-origin) }
	drawSubject := func() string { return []string{"t", "t.x", "t.x", "t.y", "u.x"}[random.IntN(5)] }

	for step := range 25 {
		last, after := memory.History().Last(), drawID()
		if real, fake := observe(t, logs[0], followers[0], last, after), observe(t, logs[1], followers[1], last, after); real != fake {
			t.Fatalf("step %d, reading after %d\nJetStream:\n%s\nmemory:\n%s", step, after, real, fake)
		}
		stream := must(producer.JS.Stream(ctx, name))
		var err error
		switch id, subj := drawID(), drawSubject(); random.IntN(6) {
		case 0:
			if len(memory.Remove(func(m event.Message) bool { return m.ID == id })) > 0 {
				err = stream.DeleteMsg(ctx, id)
			}
		case 1:
			if len(memory.Remove(func(m event.Message) bool { return m.ID <= id })) > 0 {
				err = stream.Purge(ctx, natsjs.WithPurgeSequence(id+1))
			}
		case 2:
			memory.Remove(func(m event.Message) bool { return m.Subject == subj })
			err = stream.Purge(ctx, natsjs.WithPurgeSubject(name+"."+subj))
		default:
			var messages []event.Message
			var batch []string
			for range 1 + random.IntN(4) {
				m := event.Message{Subject: drawSubject(), Body: fmt.Append(nil, random.IntN(100))}
				messages, batch = append(messages, m), append(batch, name+"."+m.Subject, string(m.Body))
			}
			memory.Publish(messages...)
			producer.PublishBatch(batch...)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
