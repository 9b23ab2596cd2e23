package relay

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/outbox"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

type fixture struct {
	t      *testing.T
	js     jetstream.JetStream
	stream jetstream.Stream
	sender *sender
}

func newFixture(t *testing.T, duplicateWindow time.Duration, tune ...func(*server.Options)) *fixture {
	t.Parallel()
	js, err := jetstream.New(natstest.Start(t, tune...).Connect(t), jetstream.WithDefaultTimeout(time.Minute))
	f := &fixture{t: t, js: js, sender: newSender(js, "S", func() error { return nil })}
	f.must(err)
	f.stream, err = js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "S", Subjects: []string{"t.*"}, AllowAtomicPublish: true, Duplicates: duplicateWindow,
	})
	f.must(err)
	f.must(f.sender.readLimits(t.Context()))
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// batch prepares a message for each subject. It returns the function that sends the
// first n of them, or all if n is 0, and checks how many are stored then.
func (f *fixture) batch(atomic bool, subjects ...string) func(n, wantStored int) {
	f.t.Helper()
	messages := func() (msgs []*nats.Msg) {
		for _, subject := range subjects {
			msgs = append(msgs, nats.NewMsg(subject))
		}
		return msgs
	}
	b := &outbox.Batch{}
	if f.sender.singleTime, f.sender.atomicTime = time.Millisecond, time.Second; atomic {
		f.sender.atomicTime = time.Millisecond
	}
	if f.must(f.sender.prepare(f.t.Context(), b, messages())); b.Atomic != atomic {
		f.t.Fatal("the sender chose the slower way")
	}
	return func(n, wantStored int) {
		f.t.Helper()
		msgs := messages()[:cmp.Or(n, len(subjects))]
		stored, err := f.sender.send(f.t.Context(), b, msgs)
		if stored != wantStored || errors.Is(err, errRefused) != (stored < len(msgs)) {
			f.t.Fatalf("%d messages are stored (%v), want %d", stored, err, wantStored)
		}
	}
}

func (f *fixture) wantHead(want uint64) {
	f.t.Helper()
	info, err := f.stream.Info(f.t.Context())
	if f.must(err); info.State.LastSeq != want {
		f.t.Fatalf("the stream has stored %d messages, want %d", info.State.LastSeq, want)
	}
}

// outlastDuplicateWindow waits until the stream has forgotten the ids of all messages so far.
func (f *fixture) outlastDuplicateWindow() {
	for stored := 0; stored < 2; time.Sleep(20 * time.Millisecond) {
		ack, err := f.js.Publish(f.t.Context(), "t.probe", nil, jetstream.WithMsgID("probe"))
		if f.must(err); !ack.Duplicate {
			stored++
		}
	}
}

func TestALateCopyOfABatchIsNotStored(t *testing.T) {
	f := newFixture(t, 100*time.Millisecond)
	singles, atomic := f.batch(false, "t.a", "t.b", "t.a", "t.a"), f.batch(true, "t.c", "t.a")
	singles(3, 3) // The sender dies here.
	for range 2 {
		singles(0, 4)
		atomic(0, 2)
	}
	f.batch(true, "t.a", "t.b", "t.c")(0, 3)
	f.outlastDuplicateWindow()
	singles(0, 4)
	atomic(0, 2)
	f.wantHead(4 + 2 + 3 + 2)
}

func TestASubjectThatAnotherProducerSharesDoesNotStarveTheRelay(t *testing.T) {
	f := newFixture(t, time.Minute)
	interfere := func() {
		_, err := f.js.Publish(t.Context(), "t.a", nil)
		f.must(err)
	}
	singles, atomic := f.batch(false, "t.b", "t.a", "t.c"), f.batch(true, "t.a", "t.b")
	interfere()
	singles(0, 1)
	atomic(0, 0)

	singles, atomic = f.batch(false, "t.a", "t.c"), f.batch(true, "t.a", "t.b")
	for range 2 {
		interfere()
		singles(0, 2)
		atomic(0, 2)
	}
	f.wantHead(3 + 1 + 2 + 2)
}

func TestABatchIsRefusedOnceItsSubjectWasPurged(t *testing.T) {
	f := newFixture(t, time.Minute)
	f.batch(false, "t.a")(0, 1)
	send := f.batch(false, "t.a")
	f.must(f.stream.Purge(t.Context()))
	send(0, 0)
	f.batch(false, "t.a")(0, 1)
	f.wantHead(2)
}

func TestAMessageOfTheLargestSizeIsStored(t *testing.T) {
	f := newFixture(t, time.Minute, func(o *server.Options) { o.MaxPayload = 1000 })
	for _, n := range []int{1, 2} {
		var msgs []*nats.Msg
		for range n {
			m := nats.NewMsg("t.a")
			m.Data = make([]byte, 1000-f.sender.sizeAsSent(m))
			msgs = append(msgs, m)
		}
		b := &outbox.Batch{}
		f.must(f.sender.prepare(t.Context(), b, msgs))
		_, err := f.sender.send(t.Context(), b, msgs)
		f.must(err)
	}
	f.wantHead(3)
}

func TestAMessageNeverGoesToAnotherStream(t *testing.T) {
	f := newFixture(t, time.Minute)
	_, err := f.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"other"}})
	f.must(err)
	if stored, err := f.sender.send(t.Context(), &outbox.Batch{}, []*nats.Msg{nats.NewMsg("other")}); stored != 0 || err == nil {
		t.Errorf("%d messages count as stored (%v)", stored, err)
	}
}

func TestBatchesShrinkToWhatTheServerTakes(t *testing.T) {
	f := newFixture(t, time.Minute, func(o *server.Options) { o.JetStreamLimits.MaxBatchSize = 2 })
	if f.batch(true, "t.a", "t.a", "t.a", "t.a", "t.a")(0, 0); f.sender.maxRows != 2 {
		t.Fatalf("the next batch has up to %d rows", f.sender.maxRows)
	}
	f.batch(true, "t.a", "t.a")(0, 2)
	f.wantHead(2)
}
