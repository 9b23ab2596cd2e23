package faults

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// probeEnv makes the test binary a steady producer and a live subscriber. In the
// process of thousands of other clients, they would measure its run queue.
const probeEnv = "FAULTS_PROBE"

var probeBody = compose("update", "probe", "")

// runProbe prints when each event was stored and when it came, until the socket ends.
func runProbe(natsURL, bridge string) error {
	nc, err := nats.Connect(natsURL)
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(40 * time.Millisecond) {
			// The test fails if too few arrive.
			_ = nc.PublishMsg(&nats.Msg{Subject: "chat.probe", Data: probeBody, Header: nats.Header{nats.MsgIdHdr: {"probe-" + rand.Text()}}})
		}
	}()
	conn, _, err := websocket.DefaultDialer.Dial("ws://"+bridge+"/events?topic=chat:probe", nil)
	for err == nil {
		var event struct {
			Stored time.Time `json:"occurred_at"`
		}
		if err = conn.ReadJSON(&event); !event.Stored.IsZero() {
			fmt.Println(event.Stored.UnixNano(), time.Now().UnixNano())
		}
	}
	return err
}

type probe struct{ *rig.Process }

func (w *world) startProbe(b *replica) probe {
	self, err := os.Executable()
	must(w.t, err)
	w.sent["probe"] = Message{Topic: "chat", Subject: "probe", Op: "update", Digest: crc32.ChecksumIEEE(probeBody)}
	p := probe{rig.NewProcess(w.t, self, b.NATSURL, b.Address)}
	p.Env = []string{probeEnv + "=1"}
	p.Launch()
	return p
}

// lags gives the time from stream to subscriber of each event stored in a period.
func (p probe) lags(from, to time.Time) (lags []time.Duration) {
	for line := range strings.Lines(p.Output()) {
		var stored, came int64
		if _, err := fmt.Sscanf(line, "%d %d\n", &stored, &came); err == nil && from.UnixNano() <= stored && stored < to.UnixNano() {
			lags = append(lags, time.Duration(came-stored))
		}
	}
	return lags
}
