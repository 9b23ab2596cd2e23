package postgres

import (
	"context"
	"errors"
	"fmt"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheNextWriterFindsThePositionAndFencesOffTheLast(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	js, err := jetstream.New(natstest.Start(t).Connect(t))
	must(t, err)
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"t.>"}, AllowDirect: true, AllowAtomicPublish: true})
	must(t, err)
	claim := func() *writer {
		w := &writer{
			js: js, stream: natsio.NewStream(js, "S", natsTimeout), streamName: "S", slot: "slot", fence: "t." + fenceToken,
			stillHolder: func(context.Context) error { return nil },
		}
		must(t, w.claim(ctx, stream.CachedInfo(), "test"))
		return w
	}
	// The later commit has the earlier time, as after the server's clock has stepped back.
	early, late := position{commit{100, 2000}, 1, 0}, position{commit{200, 1000}, 1, 1}
	at := func(p position) message { return message{subject: "t.a", body: []byte("{}"), at: p} }

	stalled := claim()
	must(t, stalled.write(ctx, []message{at(early)}))
	earlier := stalled.last
	must(t, stalled.write(ctx, []message{at(early), at(late)}))
	for range 50 { // A service republishes the earlier event with its headers.
		_, err := js.PublishMsg(ctx, &nats.Msg{Subject: "t.copy", Header: nats.Header{event.SourceHeader: {earlier.source}}})
		must(t, err)
	}

	next := claim()
	if got, found, err := next.lastPosition(ctx, 0); err != nil || !found || got != late {
		t.Errorf("found %v, %v, %v; want %v", got, found, err, late)
	}
	for p, want := range map[proof]bool{earlier: true, {earlier.id, "other"}: false, {next.noteID + 5, earlier.source}: false} {
		if got, err := next.holds(ctx, p); err != nil || got != want {
			t.Errorf("holds(%v) is %v, %v", p, got, err)
		}
	}
	for _, messages := range [][]message{{at(late)}, {at(late), at(late)}} {
		if err := stalled.write(ctx, messages); !errors.Is(err, errFenced) {
			t.Errorf("the stalled writer got %v", err)
		}
	}
	info, err := stream.Info(ctx)
	if must(t, err); info.State.LastSeq != next.noteID {
		t.Errorf("the stream has %d messages after the next writer's note", info.State.LastSeq-next.noteID)
	}
	must(t, next.write(ctx, []message{at(late)}))
}

func TestOnlyATransactionOverTheServersBatchLimitIsCut(t *testing.T) {
	t.Parallel()
	const limit = 100
	ctx := t.Context()
	js, err := jetstream.New(natstest.Start(t, func(o *natsserver.Options) { o.JetStreamLimits.MaxBatchSize = limit }).Connect(t))
	must(t, err)
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"t.>"}, AllowDirect: true, AllowAtomicPublish: true})
	must(t, err)
	w := &writer{js: js, stream: natsio.NewStream(js, "S", natsTimeout), streamName: "S", slot: "slot", fence: "t." + fenceToken}
	must(t, w.claim(ctx, stream.CachedInfo(), "test"))

	sizes := []int{30, 30, 30, 30, 30, 30, 30, 30, 30, 30, limit, 1, limit + 1, 80, 250, limit}
	var groups [][]message
	for _, size := range sizes {
		var group []message
		for i := range size {
			group = append(group, message{subject: "t.a", body: fmt.Append(nil, size, " ", i)})
		}
		groups = append(groups, group)
	}
	must(t, w.write(ctx, groups...))

	id := w.noteID
	for _, group := range groups {
		batches := map[string]bool{}
		for _, want := range group {
			id++
			got, err := stream.GetMsg(ctx, id)
			if err != nil || string(got.Data) != string(want.body) {
				t.Fatalf("the message %d is %+v, %v; want %s", id, got, err, want.body)
			}
			batches[got.Header.Get(jetstreamext.BatchIDHeader)] = true
		}
		if len(group) <= limit && len(batches) > 1 {
			t.Errorf("a transaction of %d messages was stored in %d batches", len(group), len(batches))
		}
	}
	if w.last.id != id {
		t.Errorf("the writer ended at %d, want %d", w.last.id, id)
	}
}
