package console_test

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/web/console"
)

func TestActivityHasRatesWithoutFalseSpikesAndKeepsFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := []bridge.Sample{
			{},
			{Following: true, Head: event.Position{Epoch: "a", ID: 5000}},
			{Following: true, Head: event.Position{Epoch: "a", ID: 5021}, Connections: 3, MaxLag: 250 * time.Millisecond},
			{Following: true, Head: event.Position{Epoch: "a", ID: 4000}},
			{Following: true, Head: event.Position{Epoch: "b", ID: 9000}},
			{Following: true, Head: event.Position{Epoch: "b", ID: 9000}},
		}
		var activity console.Activity
		go activity.Run(t.Context(), func() []bridge.Sample {
			next := script[0]
			script = script[min(1, len(script)-1):]
			next.Stream = "S"
			return []bridge.Sample{next}
		})

		time.Sleep(11 * time.Second)
		got, _ := json.Marshal(activity.Points())
		want := `{"S":[{"at":"2000-01-01T00:00:02Z","rate":null,"connections":0,"lag_seconds":null},` +
			`{"at":"2000-01-01T00:00:04Z","rate":10.5,"connections":3,"lag_seconds":0.25},` +
			`{"at":"2000-01-01T00:00:06Z","rate":null,"connections":0,"lag_seconds":null},` +
			`{"at":"2000-01-01T00:00:08Z","rate":null,"connections":0,"lag_seconds":null},` +
			`{"at":"2000-01-01T00:00:10Z","rate":0,"connections":0,"lag_seconds":null}]}`
		if string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}

		time.Sleep(time.Hour)
		if points := activity.Points()["S"]; len(points) != 150 || time.Since(points[0].At) > 5*time.Minute {
			t.Errorf("kept %d points, from %v ago", len(points), time.Since(points[0].At))
		}
	})
}
