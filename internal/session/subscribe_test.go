package session

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/catalog"
	"github.com/jetbridge/jetbridge/internal/port"
)

type emptyLog struct{ port.Log }

func (emptyLog) Bounds(context.Context) (port.Bounds, error) {
	return port.Bounds{Epoch: "e", Origin: 1, First: 1}, nil
}

func (l emptyLog) Follow(ctx context.Context, _ port.Spec, f port.Follower) error {
	bounds, _ := l.Bounds(ctx)
	err := f.Attach(ctx, port.Attachment{Bounds: bounds})
	<-ctx.Done()
	return err
}

// smallPresence has room for three subscriptions.
type smallPresence struct{ present, refused int }

func (p *smallPresence) Join(port.Filter, access.Caller) *port.Refusal {
	if p.present == 3 {
		p.refused++
		return port.Refuse(port.Full, "no room")
	}
	p.present++
	return nil
}

func (p *smallPresence) Leave(port.Filter, string) { p.present-- }

func TestASessionThatEndsWhileItSubscribesKeepsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topics, err := catalog.New([]catalog.Topic{{Name: "rooms", Reach: catalog.Published, Presence: true}}, catalog.Limits{})
		if err != nil {
			t.Fatal(err)
		}
		presence := &smallPresence{}
		hub := NewHub(Options{
			Catalog: topics, Guard: access.NewGuard(access.Options{Catalog: topics}), Presence: presence,
			Streams: []Source{{Log: emptyLog{}}}, Logger: slog.New(slog.DiscardHandler),
			CacheBytes: 1 << 20, MaxSubscriptions: 100, MaxConnections: 1, MaxConnectionsPerIdentity: 1, MaxClientBytes: 1,
		})
		go func() { _ = hub.Run(t.Context()) }()
		synctest.Wait()
		s, err := hub.Open(t.Context(), "", access.Caller{Identity: "ann"}, Peer{}, func() {})
		if err != nil {
			t.Fatal(err)
		}

		// The request fits the session's own memory, but its refusals on top of it do not.
		var r Request
		for i := range 50 {
			r.Subs = append(r.Subs, &Subscription{Filter: port.Filter{Topic: "rooms", Subject: fmt.Sprint(i)}})
		}
		if err := s.Subscribe(t.Context(), r); err != nil || presence.refused == 0 || s.ended == nil {
			t.Fatalf("got the error %v, %d refusals and the end %v", err, presence.refused, s.ended)
		}
		s.Close()
		if left := hub.Stats().Subscriptions; left != 0 || presence.present != 0 {
			t.Errorf("%d subscriptions are left, and %d are present", left, presence.present)
		}
	})
}
