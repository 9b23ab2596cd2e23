package sse

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// A response repeats the client's Last-Event-ID, so an accepted one must come back as one line that means the same.
func FuzzLastEventID(f *testing.F) {
	for _, seed := range []string{"", "dnu3y8toi25h:880", ":0", "a:b:007", "880", "a:9007199254740991", "a:9007199254740992", "a\ndata: x:1", "a:1\n", "a:-1", "é:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		colon := strings.LastIndexByte(header, ':')
		epoch, digits := header[:max(colon, 0)], header[colon+1:]
		cursor, notNumber := strconv.ParseUint(digits, 10, 64)
		valid := colon >= 0 && notNumber == nil && len(digits) <= 16 && cursor <= event.MaxID &&
			len(epoch) <= 64 && !strings.ContainsFunc(epoch, func(r rune) bool { return r <= ' ' || r > '~' })

		id, err := parseID(header)
		if !valid {
			if id != nil || (err == nil) != (header == "") || err != nil && refusal.From(err).Code != refusal.Invalid {
				t.Fatalf("got %v, %v", id, err)
			}
			return
		}
		if err != nil || *id != (event.Position{Epoch: epoch, ID: cursor}) {
			t.Fatalf("got %v, %v", id, err)
		}
		line := string((&plainFraming{id: id}).appendID(nil))
		again, err := parseID(strings.TrimSuffix(strings.TrimPrefix(line, "id: "), "\n"))
		if err != nil || *again != *id || strings.IndexAny(line, "\r\n\x00") != len(line)-1 {
			t.Fatalf("repeated as %q, which gives %v, %v", line, again, err)
		}
	})
}

// A POST's body is accepted exactly if encoding/json reads it as an array of strings within the
// limits, however it is cut into reads. Each identifier then comes back unchanged, in one event.
func FuzzPostBody(f *testing.F) {
	const most, maxBytes = 4, 80
	for _, seed := range []string{
		`["{\"channel\":\"KioskEvents\",\"topic\":\"orders\",\"since\":880}"]`, " [ ]\n", `["\n\ndata: x\r","\ud83d\ude00\u0000"]`,
		"", "null", `[null]`, `["a",]`, `["a"`, `[][]`, `[["a"]]`, `["\ud83d"]`, "[\"\xff\"]", `["","","","",""]`, `["` + strings.Repeat("x", maxBytes+1) + `"]`,
	} {
		f.Add([]byte(seed))
	}
	h := New(rig.IdleBridge(f, bridge.Options{}), Options{MaxIdentifierBytes: maxBytes})
	f.Fuzz(func(t *testing.T, body []byte) {
		var values []any
		var want []string
		// Unlike encoding/json, the bridge refuses text that is not Unicode.
		valid := json.Unmarshal(body, &values) == nil && values != nil && len(values) <= most && jsontext.Value(body).IsValid()
		for _, value := range values {
			text, isString := value.(string)
			valid, want = valid && isString && len(text) <= maxBytes, append(want, text)
		}
		got, err := h.decodeIdentifiers(jsontext.NewDecoder(iotest.OneByteReader(bytes.NewReader(body))), most)
		if (err == nil) != valid || valid && !slices.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q, valid: %t", got, err, want, valid)
		}

		for _, identifier := range got {
			item := bridge.Item{Kind: bridge.Confirmed, Sub: &bridge.Subscription{Name: wire.NameOf(identifier)}}
			if _, why := wire.RequestFor(item.Sub, identifier, time.Time{}); why != nil {
				item.Kind, item.Why = bridge.Refused, why
			}
			event := appendData(nil, wire.Client{}.Kiosk(&item))
			data := bytes.TrimSuffix(bytes.TrimPrefix(event, []byte("data: ")), []byte("\n\n"))
			var frame struct{ Identifier string }
			if bytes.ContainsAny(data, "\r\n") || !utf8.Valid(data) || json.Unmarshal(data, &frame) != nil || frame.Identifier != identifier {
				t.Fatalf("%q is answered with %q", identifier, event)
			}
		}
	})
}
