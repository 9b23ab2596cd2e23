package bridge_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

func TestASubscriptionInProcessSeesEveryAudienceAndANewEpoch(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{Topics: reaches})
	b := f.bridge
	replayed := f.publish("mail.x", change, "Jetbridge-Audience", "ann")
	sub := must(b.Subscribe(t.Context(), "mail", "", &bridge.Position{}))
	first := must(sub.Next(t.Context()))
	live := f.publish("mail.y", change, "Jetbridge-Audience", "bob", "Jetbridge-Occurred-At", "2016-12-31T23:59:60Z")
	if second := must(sub.Next(t.Context())); first.Position.ID != replayed || second.Position.ID != live ||
		second.Subject != "y" || second.OccurredAt != "2016-12-31T23:59:60Z" || string(second.Data) != change {
		t.Fatalf("got %+v and %+v", first, second)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := sub.Next(ended); !errors.Is(err, context.Canceled) {
		t.Fatalf("with an ended context: %v", err)
	}
	ok(t, f.js.DeleteStream(t.Context(), f.name))
	if _, err := sub.Next(t.Context()); !errors.Is(err, bridge.ErrTruncated) {
		t.Fatalf("after a replacement: %v", err)
	}
	f.publish("mail.x", change, "Jetbridge-Audience", "ann")
	if at := must(sub.Next(t.Context())).Position; at.Epoch == first.Position.Epoch || at != must(b.Head(t.Context(), "mail")) {
		t.Fatalf("the event is at %+v", at)
	}

	go sub.Close()
	if _, err := sub.Next(t.Context()); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Fatalf("after Close: %v", err)
	}
	eventually(t, "the connection to be given back", func() bool { return f.bridge.Stats().Connections == 0 })
}

func TestTheGoAPINamesWhatIsWrong(t *testing.T) {
	b := run(t, emptyLog{}, bridge.Options{Topics: reaches})
	_, head := b.Head(t.Context(), "nope")
	_, subscribe := b.Subscribe(t.Context(), "news", "a b", nil)
	for names, err := range map[string]error{
		`no topic "nope"`: head,
		"whitespace":      subscribe,
		"identity":        b.Revoke(t.Context(), "", "shops", ""),
		"consented":       b.Revoke(t.Context(), "ann", "news", ""),
		`no topic ""`:     b.Revoke(t.Context(), "ann", "", "42"),
	} {
		if err == nil || !strings.Contains(err.Error(), names) {
			t.Errorf("want an error with %s, got %v", names, err)
		}
	}
}
