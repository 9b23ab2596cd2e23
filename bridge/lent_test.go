package bridge_test

import (
	"context"
	"fmt"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/jetstream"
)

// holeyLog counts each hole as more than it can list.
type holeyLog struct{ bridge.Log }

func (l holeyLog) Bounds(ctx context.Context) (bridge.Bounds, error) {
	b, err := l.Log.Bounds(ctx)
	b.Holes *= bridge.MaxListedHoles + 1
	return b, err
}

func (l holeyLog) ListHoles(ctx context.Context) (bridge.Bounds, []uint64, error) {
	b, err := l.Bounds(ctx)
	return b, nil, err
}

func (l holeyLog) Read(ctx context.Context, after, through uint64) (bridge.Page, error) {
	page, err := l.Log.Read(ctx, after, through)
	page.Holes *= bridge.MaxListedHoles + 1
	return page, err
}

func TestALentPageDoesNotOutliveAnErasureWithTooManyHolesToList(t *testing.T) {
	t.Parallel()
	nc := natstest.Start(t).Connect(t)
	f := &fixture{t: t, name: "holey", js: must(natsjs.New(nc))}
	log := must(jetstream.New(nc, jetstream.Options{Name: f.name, SubjectPrefix: f.name, FirstID: 1, Logger: quiet}))
	f.bridge = run(t, holeyLog{log}, bridge.Options{CacheBytes: 1})
	f.stream = must(f.js.Stream(t.Context(), f.name))
	f.fill(6, "a")
	r := open(t, f.bridge, access.Caller{})
	r.subscribe(new(uint64(0)), sub("a", ""))
	r.expect(bridge.Subscribed)
	eventually(t, "the page", func() bool { return f.bridge.Stats().LogReads > 0 })
	// The cache holds one page, so after this read only the reader has its own.
	must(f.bridge.Feed("").History(t.Context(), historyQuery("other")))

	ok(t, f.stream.DeleteMsg(t.Context(), 3))
	ok(t, f.bridge.Feed("").DropRemoved(t.Context()))
	var got []uint64
	truncated := false
	for len(got) == 0 || got[len(got)-1] < 6 {
		if item := r.next(); item.Kind == bridge.Delivered {
			got = append(got, item.Event.ID)
		} else {
			truncated = truncated || item.Truncated
		}
	}
	if fmt.Sprint(got) != "[1 2 4 5 6]" || !truncated {
		t.Errorf("got %v, and truncated is %t", got, truncated)
	}
}
