package sse

import (
	"regexp"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// These batches need a race to arise in a running bridge.
func TestTheIDNeverPassesADroppedEvent(t *testing.T) {
	sub := &bridge.Subscription{Filter: subject.Filter{Topic: "t"}}
	notice := func(truncated bool, epoch string, id uint64) bridge.Item {
		return bridge.Item{Kind: bridge.Subscribed, Sub: sub, Truncated: truncated, Resume: &event.Position{Epoch: epoch, ID: id}}
	}
	event := func(id uint64) bridge.Item {
		return bridge.Item{Kind: bridge.Delivered, Sub: sub, Event: &event.Event{ID: id, JSON: []byte("{}")}}
	}
	ended := func(cursor uint64) bridge.Item {
		return bridge.Item{Kind: bridge.Ended, Why: bridge.ErrRestarting, ID: cursor}
	}
	start, withdrawn := notice(false, "a", 4), bridge.Item{Kind: bridge.Unsubscribed, Sub: sub}
	type batch = []bridge.Item
	for name, c := range map[string]struct {
		batches []batch
		want    string
	}{
		"an end before the subscription":     {[]batch{{ended(9)}}, ""},
		"an end right behind it":             {[]batch{{start, ended(4)}}, "a:4 a:4"},
		"a gap behind a dropped event":       {[]batch{{start}, {notice(true, "a", 9), ended(4)}}, "a:4 a:4"},
		"a new epoch before the end":         {[]batch{{start}, {notice(true, "b", 0), ended(0)}}, "a:4 b:0"},
		"another subscription's later event": {[]batch{{start}, {event(6), withdrawn, ended(6)}}, "a:4"},
		"a gap behind a withdrawn event":     {[]batch{{start}, {notice(true, "a", 9), withdrawn}}, "a:4"},
		"an event for two subscriptions":     {[]batch{{start, event(5), event(5), notice(true, "b", 4), event(5)}}, "a:4 a:5 b:4 b:5"},
	} {
		var p plainFraming
		var text []byte
		for _, items := range c.batches {
			text, _ = p.encode(text, items, wire.Client{})
		}
		if got := strings.Join(regexp.MustCompile(`[ab]:\d+`).FindAllString(string(text), -1), " "); got != c.want {
			t.Errorf("%s: got the ids %q, want %q", name, got, c.want)
		}
	}
}
