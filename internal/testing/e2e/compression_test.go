package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// countingConn counts the bytes that arrive.
type countingConn struct {
	net.Conn
	read int
}

func (c *countingConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.read += n
	return n, err
}

// dialDeflating offers permessage-deflate, and reads the frames up to the first event.
func dialDeflating(t *testing.T, b *rig.Bridge, protocols ...string) (*websocket.Conn, *countingConn) {
	counted := &countingConn{Conn: orPanic(net.Dial("tcp", b.Address))}
	t.Cleanup(func() { counted.Close() })
	dialer := websocket.Dialer{EnableCompression: true, Subprotocols: protocols, NetDial: func(string, string) (net.Conn, error) { return counted, nil }}
	conn, _, err := dialer.Dial("ws://"+b.Address+"/events?topic=orders&ping=60", nil)
	if err != nil {
		t.Fatal(err)
	}
	for range 1 + 2*len(protocols) {
		nextMessage(t, conn)
	}
	return conn, counted
}

func nextMessage(t *testing.T, conn *websocket.Conn) string {
	t.Helper()
	_, message, err := conn.ReadMessage()
	if err != nil {
		t.Fatal(err)
	}
	return string(message)
}

func TestCompressedEventsAreTheSameEvents(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", rig.Orders+"compression: true")
	uncompressed := subscribedTo(b, "orders")
	plain, plainWire := dialDeflating(t, b)
	kiosk, kioskWire := dialDeflating(t, b, rig.Kiosk)
	noise := make([]byte, 3000)
	_, _ = rand.Read(noise)

	saved := 0
	for _, c := range []struct {
		value   string
		shrinks bool
	}{
		{strings.Repeat("x", 300), false}, {strings.Repeat("é😀 ", 100), true}, {base64.StdEncoding.EncodeToString(noise), false},
		{strings.Repeat("large ", 30_000), true}, {fmt.Sprintf("%x", bytes.Repeat(noise, 2)), true},
	} {
		id := b.Publish("orders", rig.Insert("k", `"`+c.value+`"`))
		want := uncompressed.ExpectEvents(id)[0].Raw
		plainWire.read, kioskWire.read = 0, 0
		wrapped := `{"identifier":"{\"channel\":\"KioskEvents\",\"topic\":\"orders\"}","message":` + want + `}`
		if nextMessage(t, plain) != want || nextMessage(t, kiosk) != wrapped {
			t.Errorf("event %d has changed", id)
		}
		if (plainWire.read < len(want)) != c.shrinks || (kioskWire.read < len(wrapped)) != c.shrinks {
			t.Errorf("event %d of %d bytes took %d, and %d in Kiosk's framing", id, len(want), plainWire.read, kioskWire.read)
		}
		saved += len(want) + len(wrapped) - plainWire.read - kioskWire.read
	}
	// The metric leaves out the headers of the ten frames.
	if got := int(b.Metric("jetbridge_compression_saved_bytes_total")); got < saved || got > saved+40 {
		t.Errorf("the metric says %d bytes, and the network %d", got, saved)
	}
	if cached := b.Metric("jetbridge_cache_bytes"); cached < 180_000*1.75 {
		t.Errorf("the cache counts %v bytes", cached)
	}

	// A client's frames may be compressed, but must inflate to within the limit.
	orPanic(0, kiosk.WriteJSON(members{"command": "subscribe", "identifier": "x", "pad": strings.Repeat("x", 15<<10)}))
	if got := nextMessage(t, kiosk); !strings.Contains(got, "reject_subscription") {
		t.Errorf("got %s", got)
	}
	orPanic(0, kiosk.WriteMessage(websocket.TextMessage, make([]byte, 2<<20)))
	if got := nextMessage(t, kiosk); !strings.Contains(got, "max_frame_bytes") {
		t.Errorf("got %s", got)
	}
	kiosk, kioskWire = dialDeflating(t, b, rig.Kiosk)
	orPanic(kioskWire.Write([]byte{0xc1, 0x81, 0, 0, 0, 0, 0xff}))
	if got := nextMessage(t, kiosk); !strings.Contains(got, "does not inflate") {
		t.Errorf("got %s", got)
	}
}

func TestWhichOffersOfCompressionAreAccepted(t *testing.T) {
	t.Parallel()
	on, off := rig.StartBridge(t, "", rig.Orders+"compression: true"), rig.StartBridge(t, "", rig.Orders)
	answer := func(b *rig.Bridge, offer string) string {
		req := orPanic(http.NewRequest("GET", b.URL+"/events?topic=orders", nil))
		req.Header = http.Header{
			"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"},
			"Sec-Websocket-Key": {base64.StdEncoding.EncodeToString(make([]byte, 16))}, "Sec-Websocket-Extensions": {offer},
		}
		res, err := new(http.Transport).RoundTrip(req)
		if err != nil || res.StatusCode != http.StatusSwitchingProtocols {
			t.Fatalf("got %v, %v", res, err)
		}
		defer res.Body.Close()
		return res.Header.Get("Sec-Websocket-Extensions")
	}
	const accepted = "permessage-deflate; server_no_context_takeover; client_no_context_takeover"
	for offer, want := range map[string]string{
		"permessage-deflate": accepted, "permessage-deflate; client_max_window_bits": accepted,
		"permessage-deflate; server_max_window_bits=10": "", "x-webkit-deflate-frame": "",
	} {
		if got := answer(on, offer); got != want || answer(off, offer) != "" {
			t.Errorf("%s: got %q with the setting, and %q without", offer, got, answer(off, offer))
		}
	}
}
