// Package wait has the channel operations that a context can end.
package wait

import (
	"context"
	"time"
)

// Sleep waits for d. If ctx ends first, it returns that error.
func Sleep(ctx context.Context, d time.Duration) error { return For(ctx, time.After(d)) }

// For receives from ch. If ctx ends first, it returns that error.
func For[T any](ctx context.Context, ch <-chan T) error {
	select {
	case <-ch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Signal wakes whoever waits on ch, which has room for one value. It never blocks, so
// signals that arrive before the next wait count as one.
func Signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
