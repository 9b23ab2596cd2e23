package rig

import (
	"strings"
	"testing"
)

func TestFramesAreHeldToTheEventSchema(t *testing.T) {
	const (
		event        = `{"id":1,"topic":"orders","subject":null,"occurred_at":"2026-03-01T10:00:00Z","data":["\ud83d",1e999]}`
		subscribed   = `{"type":"subscribed","topic":"orders","subject":"42","head":0,"truncated":false}`
		unsubscribed = `{"type":"unsubscribed","topic":"orders","reason":"reach_revoked"}`
	)
	for message, valid := range map[string]bool{
		event: true, subscribed: true, unsubscribed: true,
		strings.Replace(event, `"id":1`, `"id":0`, 1):                     false,
		strings.Replace(event, `:00Z`, `:00`, 1):                          false,
		strings.Replace(event, `"subject":null,`, ``, 1):                  false,
		strings.Replace(subscribed, `"head"`, `"epoch":"e","head"`, 1):    false,
		strings.Replace(unsubscribed, `,"reason":"reach_revoked"`, ``, 1): false,
		`{"type":"welcome"}`: false,
	} {
		if _, err := parseFrame([]byte(message), false); (err == nil) != valid {
			t.Errorf("plain %s: error %v, want valid=%v", message, err, valid)
		}
		if _, err := parseFrame([]byte(`{"identifier":"i","message":`+message+`}`), true); (err == nil) != valid {
			t.Errorf("enveloped %s: error %v, want valid=%v", message, err, valid)
		}
	}
}
