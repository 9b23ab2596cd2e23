package faults

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/jetbridge/jetbridge/internal/rig"
)

// probeEnv makes the test binary a live subscriber of the URL that it holds. In the
// process of thousands of other clients, a subscriber would measure their queue.
const probeEnv = "FAULTS_PROBE"

// runProbe prints when each event was stored and when it came, until the socket ends.
func runProbe(url string) error {
	conn, _, err := websocket.DefaultDialer.Dial(url, nil)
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

func startProbe(t *testing.T, b *replica) probe {
	self, err := os.Executable()
	must(t, err)
	p := probe{rig.NewProcess(t, self)}
	p.Env = []string{probeEnv + "=ws://" + b.Address + "/events?topic=orders"}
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
