package faults

import (
	"slices"
	"testing"
)

// sampleWithLoss is the sample in which message 4, of subject a, could have been an event of entity y.
func sampleWithLoss() History {
	h := sample()
	h.Log[4].Lost, h.Log[4].Key = true, "y"
	return h
}

func TestCheckerJudgesLosses(t *testing.T) {
	whole, a, b := Filter{Topic: "orders"}, Filter{"orders", "a"}, Filter{"orders", "b"}
	ofSecond := func(notice []Step) []Step {
		notice[0].Filter = 1
		return notice
	}
	type frames = [][]Step
	for name, c := range map[string]struct {
		filters []Filter
		since   uint64
		frames  frames
		want    Rule
	}{
		"told":                        {[]Filter{a}, 1, frames{subscribed(10), events(3), truncated(10), events(5)}, ""},
		"another subject is not told": {[]Filter{b}, 1, frames{subscribed(10), events(2, 8)}, ""},
		"a resume beyond it":          {[]Filter{a}, 4, frames{subscribed(10), events(5)}, ""},

		"an event beyond it":       {[]Filter{a}, 3, frames{subscribed(10), events(5), truncated(10)}, LossTold},
		"a cursor at it":           {[]Filter{a}, 3, frames{subscribed(10), ping(4), truncated(10)}, LossTold},
		"one of two is told":       {[]Filter{a, whole}, 3, frames{subscribed(10), ofSecond(subscribed(10)), truncated(10), events(5)}, LossTold},
		"the wrong one is told":    {[]Filter{a, b}, 3, frames{subscribed(10), ofSecond(subscribed(10)), ofSecond(truncated(10))}, NoFalseAlarm},
		"told twice":               {[]Filter{a}, 3, frames{subscribed(10), truncated(10), truncated(10)}, NoFalseAlarm},
		"told with a lower head":   {[]Filter{a}, 1, frames{subscribed(1), truncated(3)}, NoFalseAlarm},
		"told of one before":       {[]Filter{a}, 4, frames{subscribed(10), truncated(10)}, NoFalseAlarm},
		"a skip behind the notice": {[]Filter{a}, 3, frames{subscribed(10), truncated(10), events(6)}, NoGap},
	} {
		t.Run(name, func(t *testing.T) {
			h := sampleWithLoss()
			h.Subscriptions = []*Subscription{{Filters: c.filters, Since: &c.since, Steps: slices.Concat(c.frames...)}}
			wantRule(t, h, c.want)
		})
	}
}

func TestCheckerJudgesPagesWithALoss(t *testing.T) {
	for name, c := range map[string]struct {
		subject   string
		since     uint64
		truncated bool
		events    []Step
		want      Rule
	}{
		"told":             {"a", 1, true, events(3, 5), ""},
		"not told":         {"a", 1, false, events(3, 5), LossTold},
		"beyond the page":  {"a", 0, true, events(1, 3), NoFalseAlarm},
		"another subject":  {"b", 1, true, events(2, 8), NoFalseAlarm},
		"a skip beside it": {"a", 1, true, events(3, 6), NoGap},
	} {
		t.Run(name, func(t *testing.T) {
			h := sampleWithLoss()
			h.Pages = []Page{{
				Filter: Filter{"orders", c.subject}, Since: &c.since, Limit: 2, Asked: seen, Received: seen,
				Head: 10, More: true, Truncated: c.truncated, Events: c.events,
			}}
			wantRule(t, h, c.want)
		})
	}
}

func TestCheckerJudgesStateAfterALoss(t *testing.T) {
	a, b := Filter{"orders", "a"}, Filter{"orders", "b"}
	for name, c := range map[string]struct {
		state State
		want  Rule
	}{
		"incomplete":                          {State{Filter: a, Cursor: 4, Events: events(1, 3)}, ""},
		"complete once it is written again":   {State{Filter: a, Cursor: 6, Complete: true, Events: events(1, 6)}, ""},
		"complete":                            {State{Filter: a, Cursor: 4, Complete: true, Events: events(1, 3)}, LossTold},
		"without another entity":              {State{Filter: a, Cursor: 4, Events: events(3)}, StateKept},
		"incomplete once it is written again": {State{Filter: a, Cursor: 6, Events: events(1, 6)}, StateComplete},
		"another subject is incomplete":       {State{Filter: b, Cursor: 4, Events: events(2)}, StateComplete},
	} {
		t.Run(name, func(t *testing.T) {
			h := sampleWithLoss()
			h.States = []State{c.state}
			wantRule(t, h, c.want)
		})
	}
}

// wantUntoldLossCaught takes the notices from a subscription, in a history in which only losses cause any.
func wantUntoldLossCaught(t *testing.T, h History) {
	isTruncated := func(s Step) bool { return s.Truncated }
	for _, s := range h.Subscriptions {
		if i := slices.IndexFunc(s.Steps, isTruncated); i >= 0 {
			spoiled := *s
			spoiled.Steps = slices.DeleteFunc(slices.Clone(s.Steps), isTruncated)
			if slices.ContainsFunc(s.Steps[i:], func(later Step) bool { return later.Kind == Event && later.ID > s.Steps[i].ID }) {
				wantRule(t, History{Log: h.Log, Subscriptions: []*Subscription{&spoiled}}, LossTold)
				return
			}
		}
	}
	t.Error("the run is too blunt: no subscription went on after a loss")
}
