package ws_test

import (
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/ws"
)

const pongTimeout = time.Second

func overEachLink(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	for _, link := range links {
		t.Run(string(link), func(t *testing.T) { test(t, start(t, options{link: link, ws: ws.Options{PongTimeout: pongTimeout}})) })
	}
}

func TestOnlyAClientThatAnswersNoPingIsClosed(t *testing.T) {
	overEachLink(t, func(t *testing.T, f *fixture) {
		// Their ping interval is far longer than the timeout.
		healthy := []*rig.Socket{f.Dial("topic=chat&ping=60"), f.DialKiosk("topic=chat&ping=60")}
		ends := make(chan rig.Frame, len(healthy))
		for _, s := range healthy {
			go func() {
				for {
					if frame, err := s.Read(rig.Patience); err != nil || frame.Type == "event" || frame.Type == "close" {
						ends <- frame
						return
					}
				}
			}()
		}
		// The second round lets the healthy ones outlive the timeout twice.
		for _, dial := range []func(string, ...string) *rig.Socket{f.Dial, f.DialKiosk} {
			began, mute := time.Now(), dial("topic=orders")
			mute.Conn.SetPingHandler(func(string) error { return nil })
			var frame rig.Frame
			for frame.Type != "close" {
				if frame = mute.Next(); frame.Type == "subscribed" || frame.Type == "event" {
					time.Sleep(50 * time.Millisecond)
					f.producer.Publish("orders", change) // To take events is not to answer.
				}
			}
			if frame.Code != 1013 || !strings.Contains(frame.Reason, "limits.pong_timeout") || time.Since(began) < pongTimeout {
				t.Errorf("after %v: %s", time.Since(began), frame.Raw)
			}
		}
		f.publish("chat", change, 1)
		for range healthy {
			if frame := <-ends; frame.Type != "event" {
				t.Errorf("a client that answers got %q", frame.Raw)
			}
		}
		if stats := f.core.Stats(); stats.PongTimeouts != 2 || len(stats.Refusals) != 0 {
			t.Errorf("counted %d timeouts and the refusals %v", stats.PongTimeouts, stats.Refusals)
		}
	})
}

// The backlog fits into the kernel's buffer, so no write blocks.
func TestAClientIsAliveWhileItTakesItsBacklog(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells what the kernel still holds")
	}
	overEachLink(t, func(t *testing.T, f *fixture) {
		f.publish("orders", sized(100<<10), 25)
		conn := f.Dial("topic=orders&since=0").Conn.NetConn()
		if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
			conn = secure.NetConn()
		}
		ok(t, conn.(*net.TCPConn).SetReadBuffer(128<<10))
		for range 60 {
			_, err := io.CopyN(io.Discard, conn, 32<<10)
			ok(t, err)
			time.Sleep(pongTimeout / 20)
		}
		if n := f.core.Stats().PongTimeouts; n != 0 {
			t.Fatal("a slow reader was closed")
		}
		rig.Eventually(t, "the close of a client that has stopped", func() bool { return f.core.Stats().PongTimeouts == 1 })
	})
}
