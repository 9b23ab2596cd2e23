package grants

import (
	"encoding/json"
	"errors"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/nats/natsio"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/manual"
)

func sameRecord(a, b access.Record) bool {
	return a.Key == b.Key && a.Revokes == b.Revokes && a.At.Equal(b.At) && a.Restored == b.Restored
}

func TestTheManualsRecordIsRead(t *testing.T) {
	r, err := decode([]byte(manual.Block(t, "docs/internals/formats.md", "revoke")))
	if err != nil || !r.Revokes || r.Identity != "alice" || r.At.Nanosecond() != 5e8 {
		t.Errorf("got %+v (%v)", r, err)
	}
}

// Whatever is read as a record can be written back, and means one thing only.
func FuzzStoredRecord(f *testing.F) {
	const at = `"identity":"anna","at":"2026-12-25T20:30:00.5+01:00"}`
	for _, body := range []string{
		`{"v":1,"op":"revoke",` + at, `{"v":1,"op":"grant","topic":"orders","subject":"42",` + at, `{"v":1,"op":"grant",` + at,
		`{"v":2,"op":"revoke","topic":"orders","subject":"*.a.>","restored":true,` + at, `{"v":1,"op":"grant","topic":"orders","subject":">",` + at,
		`{"v":2,"op":"grant","topic":"orders","subject":">.a",` + at, `{"v":3,"op":"grant","topic":"orders",` + at,
		`{"v":1,"op":"erase","replaces":17}`, `{"purged":"EVENTS"}`, ``,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := decode(body)
		var fields map[string]any
		_ = json.Unmarshal(body, &fields)
		version, _ := fields["v"].(float64)
		if errors.Is(err, errNewerFormat) && version <= 2 {
			t.Fatalf("version %v counts as a newer format", version)
		}
		if err != nil {
			return
		}
		switch {
		case erasedSeq(body) != 0:
			t.Fatal("it is both a record and a tombstone")
		case version != 2 && (version != 1 || r.Filter.Pattern):
			t.Fatalf("version %v was read as %+v", version, r)
		case r.Filter.Pattern != subject.HasWildcard(r.Filter.Subject), r.Filter.Pattern && subject.CheckPattern(r.Filter.Subject) != nil:
			t.Fatalf("got the filter %+v", r.Filter)
		case r.Revokes != (fields["op"] == "revoke"), !r.Revokes && r.Filter.Topic == "":
			t.Fatalf("got %+v", r)
		}
		written, err := encode(r)
		if again, readErr := decode(written); err != nil || readErr != nil || !sameRecord(again, r) {
			t.Fatalf("%+v was written back as %s: %v, %v", r, written, err, readErr)
		}
	})
}

// Whatever can be revoked comes back as it was, and only a pattern needs version 2.
func FuzzRecordRoundTrip(f *testing.F) {
	for _, subject := range []string{"", "42", "t1.>", "*", "a*", `é"\`} {
		f.Add("anna\n\x00\"@example", subject, subject != "42", int64(1))
	}
	f.Fuzz(func(t *testing.T, identity, subj string, revokes bool, nanos int64) {
		if !utf8.ValidString(identity) || subj != "" && subject.CheckPattern(subj) != nil {
			return
		}
		key := access.Key{Identity: identity, Filter: subject.Filter{Topic: "orders", Subject: subj, Pattern: subject.HasWildcard(subj)}}
		r := access.Record{Key: key, Revokes: revokes, At: time.Unix(0, nanos).UTC(), Restored: revokes && nanos%2 == 0}
		body := must(encode(r))
		m := newMessage(natsio.Message{Subject: "_JETBRIDGE.EVENTS.access." + subjectTokenOf(key), Body: body})
		if m.err != nil || !sameRecord(m.record, r) {
			t.Fatalf("%s was read as %+v, %v", body, m.record, m.err)
		}
		var head struct{ V int }
		if check(t, json.Unmarshal(body, &head)); head.V != map[bool]int{false: 1, true: 2}[key.Filter.Pattern] {
			t.Fatalf("%s has the wrong version", body)
		}
	})
}
