package relay

import (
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
	f := &fixture{t: t, js: js, sender: newSender(js, "S")}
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

// batch prepares a message for each subject, and returns the function that sends them.
func (f *fixture) batch(subjects ...string) func() error {
	f.t.Helper()
	b := &outbox.Batch{}
	f.must(f.sender.prepare(f.t.Context(), b, subjects[0]))
	return func() error {
		var msgs []*nats.Msg
		for _, subject := range subjects {
			msgs = append(msgs, nats.NewMsg(subject))
		}
		return f.sender.send(f.t.Context(), b, msgs)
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
	single, several := f.batch("t.a"), f.batch("t.b", "t.a")
	for range 2 {
		f.must(single())
		f.must(several())
	}
	f.must(f.batch("t.a", "t.b")())
	f.outlastDuplicateWindow()
	f.must(single())
	f.must(several())
	f.wantHead(5 + 2)
}

func TestASubjectThatAnotherProducerSharesDoesNotStarveTheRelay(t *testing.T) {
	f := newFixture(t, time.Minute)
	interfere := func() {
		_, err := f.js.Publish(t.Context(), "t.a", nil)
		f.must(err)
	}
	send := f.batch("t.a", "t.b")
	if interfere(); !errors.Is(send(), errRefused) {
		t.Fatal("a batch that can never be stored was not refused")
	}
	send = f.batch("t.a", "t.b")
	for range 2 {
		interfere()
		f.must(send())
	}
	f.wantHead(3 + 2)
}

func TestABatchIsRefusedOnceItsSubjectWasPurged(t *testing.T) {
	f := newFixture(t, time.Minute)
	f.must(f.batch("t.a")())
	send := f.batch("t.a")
	if f.must(f.stream.Purge(t.Context())); !errors.Is(send(), errRefused) {
		t.Fatal("a batch that can never be stored was not refused")
	}
	f.must(f.batch("t.a")())
	f.wantHead(2)
}

func TestBatchesShrinkToWhatTheServerTakes(t *testing.T) {
	f := newFixture(t, time.Minute, func(o *server.Options) { o.JetStreamLimits.MaxBatchSize = 2 })
	if err := f.batch("t.a", "t.a", "t.a", "t.a", "t.a")(); !errors.Is(err, errRefused) || f.sender.maxRows != 2 {
		t.Fatalf("got %v, and the next batch has up to %d rows", err, f.sender.maxRows)
	}
	f.must(f.batch("t.a", "t.a")())
	f.wantHead(2)
}
