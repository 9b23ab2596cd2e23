//go:build linux

package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

// event is published to a channel, which for jetbridge is a subject of one topic.
type event struct {
	channel string
	payload []byte
}

// The keys that subscribers scan for. "n" stays first in its object even when
// a server re-encodes the payload with sorted keys.
const (
	numberKey = `{"n":`
	timeKey   = `"t":`
)

// pad brings the payload to about 200 bytes.
var pad = strings.Repeat("x", 85)

// largePad brings it to about 1 KiB with text that compresses.
var largePad = func() string {
	var text strings.Builder
	for i := 0; text.Len() < 900; i++ {
		fmt.Fprintf(&text, "item %d: %d of article %x at %d cents; ", i, 1+i%4, i*7919, i*i*37%2000)
	}
	return text.String()
}()

func payload(n int) []byte { return paddedPayload(n, pad) }

func paddedPayload(n int, pad string) []byte {
	return fmt.Appendf(nil,
		`{"type":"order","key":"k1","value":{"n":%d,"t":%d,"pad":"%s"},"headers":{"operation":"update"}}`,
		n, time.Now().UnixNano(), pad)
}

// intAfter returns the digits that follow the first key in b, and what follows them.
func intAfter(b []byte, key string) (n int64, rest []byte, found bool) {
	_, b, found = bytes.Cut(b, []byte(key))
	for len(b) > 0 && '0' <= b[0] && b[0] <= '9' {
		n, b = n*10+int64(b[0]-'0'), b[1:]
	}
	return n, b, found
}

// stringAfter returns the text between the first key in b and the next quote.
func stringAfter(b []byte, key string) string {
	_, b, _ = bytes.Cut(b, []byte(key))
	b, _, _ = bytes.Cut(b, []byte(`"`))
	return string(b)
}

func contains(b []byte, s string) bool  { return bytes.Contains(b, []byte(s)) }
func hasPrefix(b []byte, s string) bool { return bytes.HasPrefix(b, []byte(s)) }
