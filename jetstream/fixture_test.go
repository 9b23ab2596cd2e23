package jetstream_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
	"github.com/jetbridge/jetbridge/jetstream"
)

func TestMain(m *testing.M) {
	suite.Parallel(12)
	goleak.VerifyTestMain(m)
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// recorder follows a log and writes down what it is told: each id, "gap 3-5",
// "replaced at 6" and "rolled back to 2".
type recorder struct {
	t   *testing.T
	log bridge.Log
	// hold keeps a detached follower from going on while the test has it.
	hold sync.Mutex
	done chan error
	stop func()

	mu       sync.Mutex
	attached bool
	cause    error
	at       uint64
	story    []string
	messages []event.Message
	logs     bytes.Buffer
}

func follow(t *testing.T, nc *nats.Conn, opts jetstream.Options, topics ...string) *recorder {
	t.Helper()
	r := &recorder{t: t, done: make(chan error, 1)}
	opts.Logger = slog.New(slog.NewTextHandler(r, nil))
	opts.FirstID = cmp.Or(opts.FirstID, 1)
	stream, err := jetstream.New(nc, opts)
	ok(t, err)
	stream.ShortenSegments(segmentIDs)
	r.log = stream
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	running.Go(func() { r.done <- r.log.Follow(ctx, bridge.Spec{Topics: topics, MaxEventBytes: 8 << 20}, r) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(r.stop)
	return r
}

// following starts a server and a follower of the topic t.
func following(t *testing.T, opts jetstream.Options) (*natstest.Server, *rig.Producer, *recorder) {
	t.Helper()
	t.Parallel()
	server := natstest.Start(t)
	r := follow(t, server.Connect(t), opts, "t")
	r.awaitAttached()
	return server, rig.Connect(t, server.URL()), r
}

func manager(t *testing.T, server *natstest.Server) natsjs.JetStream {
	js, err := natsjs.New(server.Connect(t))
	ok(t, err)
	return js
}

func streamOf(t *testing.T, server *natstest.Server) natsjs.Stream {
	t.Helper()
	stream, err := manager(t, server).Stream(t.Context(), "JETBRIDGE")
	ok(t, err)
	return stream
}

func (r *recorder) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logs.Write(line)
}

func (r *recorder) Attach(_ context.Context, a bridge.Attachment) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch a.Break {
	case bridge.StreamReplaced:
		r.story = append(r.story, fmt.Sprint("replaced at ", a.From))
	case bridge.StreamRolledBack:
		r.story = append(r.story, fmt.Sprint("rolled back to ", a.From))
	}
	r.attached, r.at = true, a.From
	return nil
}

func (r *recorder) Detach(cause error) {
	r.mu.Lock()
	r.attached, r.cause = false, cause
	r.mu.Unlock()
	r.hold.Lock()
	defer r.hold.Unlock()
}

func (r *recorder) Append(p bridge.Page) {
	r.mu.Lock()
	gapThrough := func(id uint64) {
		if id > r.at {
			r.story = append(r.story, fmt.Sprintf("gap %d-%d", r.at+1, id))
		}
	}
	for _, m := range p.Messages {
		gapThrough(m.ID - 1)
		r.at, r.story, r.messages = m.ID, append(r.story, fmt.Sprint(m.ID)), append(r.messages, m)
	}
	gapThrough(p.Through)
	r.at = p.Through
	r.mu.Unlock()
}

func (r *recorder) await(what string, holds func() bool) {
	r.t.Helper()
	rig.Eventually(r.t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return holds()
	})
}

func (r *recorder) awaitAttached() {
	r.t.Helper()
	r.await("the follower to attach", func() bool { return r.attached && r.logs.Len() > 0 })
	// The log answers only once Attach has returned. A feed tries again meanwhile.
	rig.Eventually(r.t, "the log to answer", func() bool {
		_, err := r.log.Bounds(r.t.Context())
		return err == nil
	})
}

func (r *recorder) awaitLog(part string) {
	r.t.Helper()
	r.await("a log line with "+part, func() bool { return strings.Contains(r.logs.String(), part) })
}

// expect waits for the story to go on as given.
func (r *recorder) expect(story ...string) {
	r.t.Helper()
	var got []string
	r.await(fmt.Sprint(story), func() bool {
		if len(r.story) < len(story) {
			return false
		}
		got, r.story = r.story[:len(story)], r.story[len(story):]
		return true
	})
	if !slices.Equal(got, story) {
		r.t.Fatalf("want %q, got %q", story, got)
	}
}

// away holds the follower back, disconnected, while something happens to the stream.
func (r *recorder) away(server *natstest.Server, whileStopped, whileRunning func()) {
	r.t.Helper()
	r.hold.Lock()
	defer r.hold.Unlock()
	server.Stop()
	r.await("the follower to detach", func() bool { return !r.attached })
	if whileStopped != nil {
		whileStopped()
	}
	server.Restart()
	whileRunning()
}
