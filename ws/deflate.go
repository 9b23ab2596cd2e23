package ws

import (
	"bytes"
	stdflate "compress/flate"
	"errors"
	"io"
	"math"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/gorilla/websocket"
	"github.com/klauspost/compress/flate"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/web/wire"
)

// This file is permessage-deflate (RFC 7692) with no context takeover. Each event is
// compressed alone, so all sockets can send the same bytes, and none keeps a window.

const (
	// compressedBit is RSV1, which is set on a compressed message.
	compressedBit = 0x40
	// flushTail ends a flush. A message leaves it out, and its reader adds it again.
	flushTail = "\x00\x00\xff\xff"
	// storedHeader is the size of the header of a block that is not compressed.
	storedHeader = 5
)

// deflateOffer matches the offers that suit the WebSocket library's answer, which is always the same.
// It excludes server_max_window_bits, which can ask for a smaller window than the shared bytes use.
var deflateOffer = regexp.MustCompile(`^\s*permessage-deflate(\s*;\s*((server|client)_no_context_takeover|client_max_window_bits(=(\d+|"\d+"))?))*\s*$`)

// offersDeflate reports whether the request's first offer matches deflateOffer.
func offersDeflate(r *http.Request) bool {
	first, _, _ := strings.Cut(r.Header.Get("Sec-WebSocket-Extensions"), ",")
	return deflateOffer.MatchString(first)
}

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // It fails only for a bad level.
	return w
}}

// deflate returns the payload of a compressed message. Its blocks refer to nothing before
// them, and with flushTail they end on a byte boundary, so other blocks can go around them.
func deflate(text []byte) []byte {
	w := compressors.Get().(*flate.Writer)
	defer compressors.Put(w)
	var out bytes.Buffer
	w.Reset(&out)
	_, _ = w.Write(text) // Writing to memory does not fail.
	_ = w.Flush()
	return bytes.Clone(out.Bytes()[:out.Len()-len(flushTail)])
}

// appendCompressed appends a message whose body is the event, compressed if that is worth it.
func (s *socket) appendCompressed(b []byte, m wire.Message, e *event.Event) []byte {
	blocks := e.Deflated(deflate)
	before, after := m.Margins()
	if blocks == nil || before > math.MaxUint16 { // A block that is not compressed has a 16-bit size.
		return appendMessage(b, m)
	}
	var size int
	if before == 0 {
		size = len(blocks)
		b = append(appendHeader(b, compressedBit|websocket.TextMessage, size), blocks...)
	} else {
		// Kiosk's envelope differs for each subscription, so it goes around the shared blocks
		// in blocks that are not compressed. A message must end with a flush, which is an empty
		// block of that kind: a zero byte and then flushTail. The client adds flushTail itself,
		// so only the zero byte is sent.
		size = storedHeader + before + len(blocks) + len(flushTail) + storedHeader + after + 1
		b = appendHeader(b, compressedBit|websocket.TextMessage, size)
		b = append(append(m.AppendBefore(appendStoredHeader(b, before)), blocks...), flushTail...)
		b = append(m.AppendAfter(appendStoredHeader(b, after)), 0)
	}
	s.saved += m.Len() - size
	return b
}

func appendStoredHeader(b []byte, size int) []byte {
	return append(b, 0, byte(size), byte(size>>8), ^byte(size), ^byte(size>>8))
}

// isCorrupt reports whether reading a client's message failed because it does not inflate.
// A connection that breaks off gives another error.
func isCorrupt(err error) bool {
	_, corrupt := errors.AsType[stdflate.CorruptInputError](err)
	return corrupt || errors.Is(err, io.ErrUnexpectedEOF)
}
