package state

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPackingLosesNothing(t *testing.T) {
	t.Parallel()
	pieces := append([]string{",", `"`, `,"`, "7", "é", idPrefix, strings.Repeat("x", maxPacked/3)}, phrases[:]...)
	rapid.Check(t, func(t *rapid.T) {
		begin := rapid.SampledFrom([]string{`{"id":7,"topic":"`, `{"id":7`, `{"id":77,"topic":"`, "{"}).Draw(t, "begin")
		event := begin + strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		if got := unpack(7, pack(7, event)); got != event {
			t.Fatalf("got %q, want %q", got, event)
		}
	})
}

func TestPackingHalvesASmallEvent(t *testing.T) {
	t.Parallel()
	const event = `{"id":881,"topic":"orders","subject":"42","occurred_at":"2026-01-02T03:04:05Z",` +
		`"data":{"type":"order","key":"1001","value":{"status":"paid"},"headers":{"operation":"insert"}}}`
	// These bytes are stored, so every later release must unpack them.
	const packed = "\x01\x00orders\"\x01\x01\"42\"\x01\x022026-01-02T03:04:05Z\"\x01\x03order\"\x01\x041001\"\x01\x05{\"status\":\"paid\"}\x01\x06}}}"
	if got := pack(881, event); got != packed || unpack(881, packed) != event || 2*len(packed) > len(event) {
		t.Fatalf("got %q", got)
	}
}

func TestACutPayloadIsNeverMisread(t *testing.T) {
	t.Parallel()
	entries := []entry{
		{Op: opPut, Key: key{1}, Subject: "a", ID: 1 << 40, Text: strings.Repeat("x", 200)},
		{Op: opSubjectStatus, Subject: "a", Whole: true, ID: 3, LostAt: 4},
		{Op: opLoss, Key: key{2}, ID: 5, Text: "name", Rules: "rules"},
	}
	payload, whole := encodeEntries(entries), 0
	for n := range len(payload) + 1 {
		got, err := decodeEntries(nil, payload[:n])
		if err != nil {
			continue
		}
		if !slices.Equal(got, entries[:whole]) {
			t.Fatalf("%d bytes gave %v", n, got)
		}
		whole++
	}
	if whole != len(entries)+1 {
		t.Fatalf("%d prefixes could be read", whole)
	}
}
