package faults

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// sample has ten messages, all sent and acknowledged at 1 s. Its frames come at 5 s.
func sample(removals ...Removal) History {
	h := History{Log: []*Message{nil}, Removals: removals}
	for i, m := range []Message{
		{Subject: "a", Op: "insert", Key: "x"},
		{Subject: "b", Op: "insert", Key: "x"},
		{Subject: "a", Op: "insert", Key: "y"},
		{Subject: "a"},
		{Subject: "a", Op: "snapshot-start"},
		{Subject: "a", Op: "update", Key: "y"},
		{Subject: "a", Op: "snapshot-end"},
		{Subject: "b", Op: "reset"},
		{Subject: "b", Op: "insert", Key: "z"},
		{Subject: "a", Op: "delete", Key: "y"},
	} {
		m.Topic, m.Digest, m.Sent, m.Acked = "orders", uint32(i+1), time.Second, time.Second
		h.Log = append(h.Log, &m)
	}
	return h
}

const seen = 5 * time.Second

func events(ids ...uint64) (steps []Step) {
	for _, id := range ids {
		steps = append(steps, Step{Kind: Event, ID: id, Digest: uint32(id), Received: seen})
	}
	return steps
}

func subscribed(head uint64) []Step { return []Step{{Kind: Notice, ID: head, Received: seen}} }
func ping(cursor uint64) []Step     { return []Step{{Kind: Ping, ID: cursor, Received: seen}} }
func truncated(head uint64) []Step {
	return []Step{{Kind: Notice, ID: head, Truncated: true, Received: seen}}
}

func wantRule(t rapid.TB, h History, want Rule) {
	t.Helper()
	violations, _ := Check(h)
	if want == "" && len(violations) > 0 || want != "" && (len(violations) != 1 || violations[0].Rule != want) {
		t.Fatalf("got %q, want %q", violations, want)
	}
}

func TestCheckerJudgesSubscriptions(t *testing.T) {
	purged := Removal{Began: 2 * time.Second, Through: 3}
	type frames = [][]Step
	for name, c := range map[string]struct {
		subject string
		since   uint64
		fromNow bool
		final   bool
		removal Removal
		frames  frames
		want    Rule
	}{
		"everything":                  {final: true, frames: frames{subscribed(10), events(1, 2, 3, 5), ping(5), events(6, 7, 8, 9, 10), ping(10)}},
		"one subject":                 {subject: "b", final: true, frames: frames{subscribed(10), events(2), ping(7), events(8, 9)}},
		"from now":                    {fromNow: true, final: true, frames: frames{ping(9), subscribed(8), events(9, 10)}},
		"a purge that is told":        {removal: purged, frames: frames{truncated(10), events(5, 6)}},
		"overtaken":                   {removal: purged, frames: frames{subscribed(2), events(1), truncated(10), events(5)}},
		"purged but still in a cache": {removal: purged, frames: frames{subscribed(10), events(1, 2, 3, 5)}},

		"a skip":                          {frames: frames{subscribed(10), events(1, 3)}, want: NoGap},
		"a skip at the start":             {since: 1, frames: frames{subscribed(10), events(3)}, want: NoGap},
		"a purge that is not told":        {removal: purged, frames: frames{subscribed(10), events(5)}, want: NoGap},
		"a notice after the gap":          {removal: purged, frames: frames{subscribed(10), events(5), truncated(10)}, want: NoGap},
		"a skip of what remains":          {removal: purged, frames: frames{truncated(10), events(6)}, want: NoGap},
		"a gap above the notice's head":   {removal: purged, frames: frames{truncated(2), events(5)}, want: NoGap},
		"a skip beside a subject's purge": {removal: Removal{Through: 3, Only: Filter{"orders", "a"}}, frames: frames{truncated(10), events(5)}, want: NoGap},
		"a repeat":                        {frames: frames{subscribed(10), events(1, 2, 2)}, want: Ordered},
		"a repeat of since":               {since: 2, frames: frames{subscribed(10), events(2)}, want: Ordered},
		"a false truncated":               {frames: frames{truncated(10), events(1)}, want: NoFalseAlarm},
		"truncated for what was handled":  {since: 3, removal: purged, frames: frames{truncated(10)}, want: NoFalseAlarm},
		"truncated for what was sent":     {removal: purged, frames: frames{subscribed(10), events(1, 2, 3), truncated(10)}, want: NoFalseAlarm},
		"truncated before the removal":    {removal: Removal{Began: time.Minute, Through: 3}, frames: frames{truncated(10)}, want: NoFalseAlarm},
		"truncated with no since":         {fromNow: true, removal: purged, frames: frames{truncated(1)}, want: NoFalseAlarm},
		"a ping ahead":                    {frames: frames{subscribed(10), events(1), ping(2), events(2)}, want: HonestPing},
		"a ping over an untold purge":     {removal: purged, frames: frames{subscribed(10), ping(3)}, want: HonestPing},
		"a ping above the head":           {since: 10, frames: frames{subscribed(10), ping(11)}, want: HonestPing},
		"a head above the stream's":       {fromNow: true, frames: frames{subscribed(11)}, want: HonestHead},
		"a rejected message":              {since: 3, frames: frames{subscribed(10), events(4)}, want: Genuine},
		"another subject":                 {subject: "b", frames: frames{subscribed(10), events(1)}, want: Genuine},
		"other data":                      {frames: frames{subscribed(10), {{Kind: Event, ID: 1, Digest: 99}}}, want: Genuine},
		"no subscribed":                   {frames: frames{events(1)}, want: Announced},
		"a stall":                         {since: 8, final: true, frames: frames{subscribed(10), events(9)}, want: CaughtUp},
	} {
		t.Run(name, func(t *testing.T) {
			s := &Subscription{Filters: []Filter{{"orders", c.subject}}, Steps: slices.Concat(c.frames...), Final: c.final}
			if !c.fromNow {
				s.Since = &c.since
			}
			h := sample(c.removal)
			h.Subscriptions = []*Subscription{s}
			wantRule(t, h, c.want)
		})
	}
}

func TestCheckerJudgesState(t *testing.T) {
	whole, a := Filter{Topic: "orders"}, Filter{"orders", "a"}
	for name, c := range map[string]struct {
		state   State
		removal Removal
		want    Rule
	}{
		"before a snapshot ends":   {state: State{Filter: whole, Cursor: 6, Complete: true, Events: events(1, 2, 6)}},
		"after it":                 {state: State{Filter: a, Cursor: 7, Complete: true, Events: events(6)}},
		"after a reset and delete": {state: State{Filter: whole, Cursor: 10, Asked: seen, Complete: true, Events: events(9)}},
		"incomplete after a purge": {state: State{Filter: a, Cursor: 10, Received: seen}, removal: Removal{Through: 1}},

		"incomplete, without what was purged": {state: State{Filter: whole, Cursor: 3, Received: seen, Events: events(2, 3)}, removal: Removal{Through: 1}},
		"incomplete, without what remains":    {state: State{Filter: whole, Cursor: 3, Received: seen, Events: events(3)}, removal: Removal{Through: 1}, want: StateKept},
		"incomplete, with another subject":    {state: State{Filter: a, Cursor: 3, Received: seen, Events: events(2, 3)}, removal: Removal{Through: 1}, want: Genuine},
		"a lost entity":                       {state: State{Filter: whole, Cursor: 3, Complete: true, Events: events(1, 3)}, want: StateExact},
		"a stale value":                       {state: State{Filter: a, Cursor: 6, Complete: true, Events: events(1, 3)}, want: StateExact},
		"ahead of its cursor":                 {state: State{Filter: a, Cursor: 5, Complete: true, Events: events(1, 6)}, want: Genuine},
		"behind an ack":                       {state: State{Filter: a, Cursor: 7, Asked: seen, Complete: true, Events: events(6)}, want: StateFresh},
		"incomplete for no loss":              {state: State{Filter: a, Cursor: 10, Received: seen}, want: StateComplete},
	} {
		t.Run(name, func(t *testing.T) {
			h := sample(c.removal)
			h.States = []State{c.state}
			wantRule(t, h, c.want)
		})
	}
}

func TestCheckerJudgesStateAfterAnUnknownMessage(t *testing.T) {
	h := sample()
	h.Log[2] = nil
	for want, got := range map[Rule][]Step{"": events(3), StateExact: events(1)} {
		h.States = []State{{Filter: Filter{"orders", "a"}, Cursor: 3, Complete: true, Events: got}}
		wantRule(t, h, want)
	}
}

// The filters of a URL share a cursor, so a ping between their notices moves it for all.
func TestCheckerJudgesAPingBetweenNotices(t *testing.T) {
	h := sample()
	h.Subscriptions = []*Subscription{{
		Filters: []Filter{{"orders", "a"}, {"orders", "b"}}, Since: new(uint64(1)), Steps: slices.Concat(subscribed(10), ping(2)),
	}}
	wantRule(t, h, HonestPing)
}

func TestCheckerCountsWhatItCouldHaveCaught(t *testing.T) {
	h := sample(Removal{Through: 3})
	whole := []Filter{{Topic: "orders"}}
	h.Subscriptions = []*Subscription{
		{Filters: whole, Since: new(uint64(0)), Steps: slices.Concat(truncated(10), events(1), truncated(10), events(5), ping(5))},
		{Filters: whole, Since: new(uint64(9)), Steps: slices.Concat(subscribed(10), events(10), ping(10))},
	}
	want := Tally{Subscriptions: 2, Events: 3, Owed: 2, Resumes: 2, Intact: 1, Skipped: 2, Truncated: 1, Overtaken: 1, Pings: 2, Behind: 1}
	if violations, got := Check(h); got != want || violations != nil {
		t.Errorf("got %+v and %q, want %+v", got, violations, want)
	}
}

// Whatever was removed, a faithful replay passes, and fails once any event is dropped or doubled.
func TestCheckerCatchesAnyPlantedSkipOrRepeat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from, since := rapid.Uint64Range(1, 9).Draw(t, "from"), rapid.Uint64Range(0, 8).Draw(t, "since")
		removal := Removal{From: from, Through: rapid.Uint64Range(from-1, 8).Draw(t, "through")}
		steps := subscribed(10)
		for id := since + 1; id <= 10; id++ {
			if removal.From <= id && id <= removal.Through {
				steps[0].Truncated = true
			} else if id != 4 {
				steps = append(steps, events(id)...)
			}
		}
		judge := func(steps []Step, want Rule) {
			h := sample(removal)
			h.Subscriptions = []*Subscription{{Filters: []Filter{{Topic: "orders"}}, Since: &since, Steps: steps, Final: true}}
			wantRule(t, h, want)
		}
		i := rapid.IntRange(1, len(steps)-2).Draw(t, "frame")
		judge(steps, "")
		judge(slices.Concat(steps[:i], steps[i+1:]), NoGap)
		judge(slices.Concat(steps[:i+1], steps[i:]), Ordered)
	})
}
