package state

import (
	"strconv"
	"strings"
)

// Half of a small event is an envelope that all events have in common. So the fold and the journal
// keep an event packed: without the `{"id":N` that it begins with, and with each of these
// phrases replaced by the byte phraseEscape and the phrase's number. The list is part of the
// stored format.
var phrases = [...]string{
	`,"topic":"`,
	`,"subject":`,
	`,"occurred_at":"`,
	`,"data":{"type":"`,
	`,"key":"`,
	`,"value":`,
	`,"headers":{"operation":"insert"`,
	`,"headers":{"operation":"update"`,
}

const (
	// phraseEscape is a control character, which JSON never holds unescaped.
	phraseEscape = 1
	idPrefix     = `{"id":`
	// maxPacked is the size above which an event stays as it is. Packing would save under
	// a tenth, and readers could no longer share it without a copy.
	maxPacked = 1024
)

// pack returns an event's packed form. An event that stays as it is begins with a brace.
func pack(id uint64, event string) string {
	var scratch [maxPacked]byte
	rest, ok := strings.CutPrefix(event, string(strconv.AppendUint(append(scratch[:0], idPrefix...), id, 10)))
	if !ok || len(event) > maxPacked || !strings.HasPrefix(rest, phrases[0]) {
		return strings.Clone(event)
	}
	packed := scratch[:0]
	for {
		comma := strings.IndexByte(rest, ',')
		if comma < 0 {
			return string(append(packed, rest...))
		}
		packed, rest = append(packed, rest[:comma]...), rest[comma:]
		if n := phraseAt(rest); n >= 0 {
			packed, rest = append(packed, phraseEscape, byte(n)), rest[len(phrases[n]):]
		} else {
			packed, rest = append(packed, ','), rest[1:]
		}
	}
}

// phraseAt returns the number of the phrase that text begins with, or -1.
func phraseAt(text string) int {
	for n, phrase := range &phrases {
		// Every phrase begins with a comma and a quote, so the third byte is a quick first test.
		if len(text) > 2 && text[2] == phrase[2] && strings.HasPrefix(text, phrase) {
			return n
		}
	}
	return -1
}

func isPacked(event string) bool { return event != "" && event[0] == phraseEscape }

// unpack returns the JSON of what pack returned.
func unpack(id uint64, packed string) string {
	if !isPacked(packed) {
		return packed
	}
	return string(appendUnpacked(make([]byte, 0, maxPacked), id, packed))
}

func appendUnpacked(event []byte, id uint64, packed string) []byte {
	if !isPacked(packed) {
		return append(event, packed...)
	}
	event = strconv.AppendUint(append(event, idPrefix...), id, 10)
	for {
		escape := strings.IndexByte(packed, phraseEscape)
		if escape < 0 || escape+1 == len(packed) || int(packed[escape+1]) >= len(phrases) {
			return append(event, packed...)
		}
		event = append(append(event, packed[:escape]...), phrases[packed[escape+1]]...)
		packed = packed[escape+2:]
	}
}
