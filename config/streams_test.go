package config

import (
	"strings"
	"testing"
	"time"
)

func TestAFurtherStreamHasTheDefaults(t *testing.T) {
	cfg := mustLoad(t, `
nats: {url: "nats://a:4222"}
stream: {replicas: 3, max_age: 1h, subject_prefix: app}
streams: [{name: AUDIT, max_age: 30d}, {name: SHOP, manage: false, max_msgs: 5}, {name: SPARE}]
topics: [{name: audit, stream: AUDIT}, {name: orders, stream: SHOP, nats_subject: ORDERS}, {name: chat, stream: JETBRIDGE}]
`)
	want := Default().Stream
	want.Name, want.MaxAge = "AUDIT", 30*24*time.Hour
	if cfg.Streams[0] != want {
		t.Errorf("got %+v, want %+v", cfg.Streams[0], want)
	}
	warnings := strings.Join(cfg.Warnings, "\n")
	for _, part := range []string{"streams[1].max_msgs is not in use", "streams[2] (SPARE) is not in use"} {
		if !strings.Contains(warnings, part) || len(cfg.Warnings) != 2 {
			t.Errorf("want two warnings, one with %q; got\n%s", part, warnings)
		}
	}
}

func TestStreamRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"streams: [{max_age: 1h}]":                             "streams[0] needs a name",
		"streams: [{name: a.b}]":                               "streams[0].name must be",
		"streams: [{name: JETBRIDGE}]":                         "declares JETBRIDGE a second time",
		"streams: [{name: A}, {name: A}]":                      "streams[1].name declares A a second time",
		"streams: [{name: JETBRIDGE_ACCESS}]":                  "by adding _ACCESS",
		"streams: [{name: A_STATE}, {name: A}]":                "by adding _STATE",
		"streams: [{name: A, replicas: 3}]":                    "streams[0].replicas must be 1 on the embedded server",
		"streams: [{name: A, subject_prefix: $x}]":             "streams[0].subject_prefix may not start",
		"streams: [{name: A}]\ntopics: [{name: t, stream: a}]": `topics[0].stream names "a", which is not declared`,

		"topics: [{name: a, nats_subject: 'A.*'}]":                                           "topics[0].nats_subject must be a literal NATS subject",
		"topics: [{name: a, nats_subject: A.}]":                                              "empty part",
		"topics: [{name: a, nats_subject: $KV.a}]":                                           "starts with $",
		"topics: [{name: a, nats_subject: _INBOX.a}]":                                        "starts with _INBOX",
		"topics: [{name: a, nats_subject: _JETBRIDGE.a}]":                                    "starts with _JETBRIDGE",
		"topics: [{name: a, nats_subject: X}, {name: b, nats_subject: X}]":                   "X (topic b) overlaps X (topic a)",
		"topics: [{name: a, nats_subject: X.y}, {name: b, nats_subject: X}]":                 "X (topic b) overlaps X.y (topic a)",
		"topics: [{name: a}, {name: b, nats_subject: a.b}]":                                  "a.b (topic b) overlaps a (topic a)",
		"stream: {subject_prefix: p}\ntopics: [{name: a, nats_subject: p}, {name: b}]":       "p.b (topic b) overlaps p (topic a)",
		"streams: [{name: A, subject_prefix: a}]\ntopics: [{name: a}, {name: b, stream: A}]": "a.b (topic b) overlaps a (topic a)",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	// Only whole tokens overlap, and a topic with a nats_subject frees its name.
	mustLoad(t, "topics: [{name: a, nats_subject: ORDER}, {name: b, nats_subject: ORDERS}, {name: c, nats_subject: a}]")
}
