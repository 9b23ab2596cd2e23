package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
)

type emptyLog struct{ Log }

func (emptyLog) Bounds(context.Context) (Bounds, error) {
	return Bounds{Epoch: "e", Origin: 1, First: 1}, nil
}

func (l emptyLog) Follow(ctx context.Context, _ Spec, f Follower) error {
	bounds, _ := l.Bounds(ctx)
	err := f.Attach(ctx, Attachment{Bounds: bounds})
	<-ctx.Done()
	return err
}

// smallPresence has room for three subscriptions.
type smallPresence struct{ present, refused int }

func (p *smallPresence) Join(subject.Filter, access.Caller) *refusal.Error {
	if p.present == 3 {
		p.refused++
		return refusal.New(refusal.Full, "no room")
	}
	p.present++
	return nil
}

func (p *smallPresence) Leave(subject.Filter, string) { p.present-- }

func TestASessionThatEndsWhileItSubscribesKeepsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		presence := &smallPresence{}
		core, err := New(emptyLog{}, Options{
			Topics: []Topic{{Name: "rooms", Reach: Published, Presence: true}}, Presence: presence,
			MaxSubscriptions: 100, MaxClientBytes: 1, Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Fatal(err)
		}
		go func() { _ = core.Run(t.Context()) }()
		synctest.Wait()
		s, err := core.Open(t.Context(), "", access.Caller{Identity: "ann"}, Peer{}, func() {})
		if err != nil {
			t.Fatal(err)
		}

		// The request fits the session's own memory, but its refusals on top of it do not.
		var r Request
		for i := range 50 {
			r.Subs = append(r.Subs, &Subscription{Filter: subject.Filter{Topic: "rooms", Subject: fmt.Sprint(i)}})
		}
		if err := s.Subscribe(t.Context(), r); err != nil || presence.refused == 0 || s.ended == nil {
			t.Fatalf("got the error %v, %d refusals and the end %v", err, presence.refused, s.ended)
		}
		s.Close()
		if left := core.Stats().Subscriptions; left != 0 || presence.present != 0 {
			t.Errorf("%d subscriptions are left, and %d are present", left, presence.present)
		}
	})
}
