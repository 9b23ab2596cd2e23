package console

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/wait"
)

const (
	activityStep = 2 * time.Second
	maxPoints    = int(5 * time.Minute / activityStep)
)

// Point is a stream's activity during the activityStep that ended at At.
type Point struct {
	At time.Time `json:"at"`
	// Rate is in messages a second. It is nil if the stream was unreachable or replaced.
	Rate        *float64 `json:"rate"`
	Connections int      `json:"connections"`
	// LagSeconds is the longest delivery lag. It is nil if no live event was delivered.
	LagSeconds *float64 `json:"lag_seconds"`
}

// Activity records the last five minutes for the charts, so that they are full when the page opens.
type Activity struct {
	mu     sync.Mutex
	points map[string][]Point
}

// Run takes samples until ctx ends.
func (a *Activity) Run(ctx context.Context, sample func() []bridge.Sample) {
	ticker := time.NewTicker(activityStep)
	defer ticker.Stop()
	previous, previousAt := sample(), time.Now()
	for wait.For(ctx, ticker.C) == nil {
		samples, now := sample(), time.Now()
		for i, s := range samples {
			point := Point{At: now.UTC().Truncate(time.Millisecond), Connections: s.Connections}
			if before := previous[i]; s.Following && before.Following && s.Head.Epoch == before.Head.Epoch && s.Head.ID >= before.Head.ID {
				point.Rate = new(float64(s.Head.ID-before.Head.ID) / now.Sub(previousAt).Seconds())
			}
			if s.MaxLag > 0 {
				point.LagSeconds = new(s.MaxLag.Seconds())
			}
			a.add(s.Stream, point)
		}
		previous, previousAt = samples, now
	}
}

func (a *Activity) add(stream string, point Point) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.points == nil {
		a.points = map[string][]Point{}
	}
	points := append(a.points[stream], point)
	a.points[stream] = points[max(0, len(points)-maxPoints):]
}

// Points returns each stream's points, oldest first. The caller must not modify them.
func (a *Activity) Points() map[string][]Point {
	a.mu.Lock()
	defer a.mu.Unlock()
	points := map[string][]Point{}
	maps.Copy(points, a.points)
	return points
}
