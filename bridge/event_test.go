package bridge_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

func TestAMessageThatBreaksARuleIsListedOnceAndDelaysNothing(t *testing.T) {
	t.Parallel()
	topics := append([]bridge.Topic{{Name: "kept", Reach: bridge.Published}}, reaches...)
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{Topics: topics, CacheBytes: 1}, "kept")
	cases := []struct {
		subject string
		header  []string
		names   string
	}{
		{"news.*", nil, "wildcard"},
		{"news.a.>", nil, "wildcard"},
		{"news.\xff", nil, "UTF-8"},
		{"news.a\x00b", nil, "control"},
		{"news.a\u00a0b", nil, "whitespace"},
		{"news." + strings.Repeat("s", 1025), nil, "1024"},
		{"alerts", []string{"Jetbridge-Occurred-At", "yesterday"}, "Jetbridge-Occurred-At"},
		{"alerts", []string{"Jetbridge-Occurred-At", "2026-01-01T00:00:00Z", "jetbridge-occurred-at", "2026-01-02T00:00:00Z"}, "more than once"},
		{"alerts", []string{"Jetbridge-Audience", ""}, "empty"},
		{"alerts", []string{"Jetbridge-Audience", "ann,,bob"}, "empty"},
		{"alerts", []string{"Jetbridge-Audience", "100%"}, "%25"},
		{"kept", []string{"Jetbridge-Audience", "ann"}, "state"},
		{"alerts", []string{"Jetbridge-Audiences", "ann"}, "did you mean Jetbridge-Audience?"},
		{"alerts", []string{"X-Jetbridge-Audience", "ann"}, "did you mean Jetbridge-Audience?"},
		{"alerts", []string{"jetbridge_audience", "ann"}, "did you mean Jetbridge-Audience?"},
		{"alerts", []string{"Jetbridge-Entity", "t,k"}, "only with Jetbridge-Lost"},
		{"alerts", []string{"Jetbridge-Complete", "true"}, "no body"},
		{"mail", nil, "Jetbridge-Audience"},
		{"inbox", nil, "subject"},
	}
	for _, c := range cases {
		f.publish(c.subject, change, c.header...)
	}
	good := f.publish("news."+strings.Repeat("s", 1024), change)
	for range 3 { // pushes the rest out of the cache
		f.awaitPosition(f.publish("alerts", change))
	}

	r := open(t, f.bridge, access.Caller{Identity: "ann"})
	r.subscribe(new(uint64(0)), sub("news", ""), sub("kept", ""), sub("mail", ""))
	for range 3 {
		if r.expect(bridge.Subscribed).Truncated {
			t.Fatal("a rejected message caused truncated")
		}
	}
	// Only the message of kept is one that other settings would accept.
	if notice := r.expect(bridge.Subscribed); !notice.Truncated || notice.Sub.Topic != "kept" {
		t.Fatalf("got %+v", notice)
	}
	if got := r.eventsThrough(good); len(got) != 1 || got[0] != good || f.bridge.Stats().LogReads == 0 {
		t.Fatalf("replayed %v with %+v", got, f.bridge.Stats())
	}
	listed := f.bridge.Feed("").Rejected()
	if len(listed) != len(cases) || f.bridge.Stats().Rejected != uint64(len(cases)) {
		t.Fatalf("listed %d of %d", len(listed), len(cases))
	}
	for i, c := range cases {
		if got := listed[len(cases)-1-i]; got.ID != uint64(i+1) || !strings.Contains(got.Reason, c.names) || string(got.Body) != change {
			t.Errorf("%.20q %v: got %+v", c.subject, c.header, got.Reason)
		}
	}
}

func TestAnEventIsTheSameLiveAndFromTheLog(t *testing.T) {
	t.Parallel()
	f := start(t, natstest.Start(t).Connect(t), bridge.Options{CacheBytes: 1})
	live := open(t, f.bridge, access.Caller{})
	live.subscribe(nil, sub("a", ""))
	live.expect(bridge.Subscribed)

	stamped := `{"type":"t","key":"k","value":1,"headers":{"operation":"insert","timestamp":"2026-03-01T01:00:00+01:00"}}`
	f.publish(`a.eu."<é>\`, stamped, "Jetbridge-Occurred-At", "2020-01-01T00:00:00Z")
	f.publish("a", change, "jetbridge-occurred-at", "2020-01-01T02:00:00.50+02:00")
	f.publish("a", change)
	want := []string{
		`{"id":1,"topic":"a","subject":"eu.\"<é>\\","occurred_at":"2026-03-01T00:00:00Z","data":` + stamped + `}`,
		`{"id":2,"topic":"a","subject":null,"occurred_at":"2020-01-01T00:00:00.5`,
		`{"id":3,"topic":"a","subject":null,"occurred_at":"`,
	}
	for range 3 {
		f.awaitPosition(f.publish("b", change))
	}
	replay := open(t, f.bridge, access.Caller{})
	replay.subscribe(new(uint64(0)), sub("a", ""))
	replay.expect(bridge.Subscribed)
	var last []byte
	for _, prefix := range want {
		first, again := live.expect(bridge.Delivered).Event, replay.expect(bridge.Delivered).Event
		if last = first.JSON; first == again || string(last) != string(again.JSON) || !strings.HasPrefix(string(last), prefix) {
			t.Errorf("live %s\nfrom the log %s\nwant %s", last, again.JSON, prefix)
		}
	}
	var event struct {
		OccurredAt time.Time `json:"occurred_at"`
	}
	ok(t, json.Unmarshal(last, &event))
	stored, err := f.stream.GetMsg(t.Context(), 3)
	ok(t, err)
	if !event.OccurredAt.Equal(stored.Time) || event.OccurredAt.Location() != time.UTC {
		t.Errorf("occurred at %s, stored at %s", event.OccurredAt, stored.Time)
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	for names, topics := range map[string][]bridge.Topic{
		"at least one": nil,
		`"Orders"`:     {{Name: "Orders"}},
		"twice":        {{Name: "a"}, {Name: "a"}},
		`"public"`:     {{Name: "a", Reach: "public"}},
		"needs roles":  {{Name: "a", Reach: bridge.Role}},
		"owned by":     {{Name: "a", Reach: bridge.Published, OwnedBySubject: true}},
		"topic a":      {{Name: "a", PayloadSchema: []byte(`{"type":"strnig"}`)}},
	} {
		if _, err := bridge.New(emptyLog{}, bridge.Options{Topics: topics}); err == nil || !strings.Contains(err.Error(), names) {
			t.Errorf("want an error with %s, got %v", names, err)
		}
	}
}
