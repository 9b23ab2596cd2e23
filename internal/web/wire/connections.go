package wire

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// [Connections.Drain] ends connections drainInterval apart, or closer to fit in maxSpread.
const (
	drainInterval = 2 * time.Millisecond
	maxSpread     = 3 * time.Second
)

// Connections is a transport's open connections. It is safe for concurrent use.
type Connections[T comparable] struct {
	mu       sync.Mutex
	open     map[T]struct{}
	draining bool
	drained  chan struct{}
}

// NewConnections returns an empty set.
func NewConnections[T comparable]() *Connections[T] {
	return &Connections[T]{open: map[T]struct{}{}, drained: make(chan struct{})}
}

// Add registers a connection. It reports false once Drain has been called.
func (c *Connections[T]) Add(conn T) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.draining {
		c.open[conn] = struct{}{}
	}
	return !c.draining
}

// Remove forgets a connection, which need not have been added.
func (c *Connections[T]) Remove(conn T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isOpen := c.open[conn]; isOpen {
		if delete(c.open, conn); c.draining && len(c.open) == 0 {
			close(c.drained)
		}
	}
}

// All returns the open connections.
func (c *Connections[T]) All() []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.open))
}

// Drain refuses new connections, and calls end for each open one. It spreads the calls
// over up to 3 s while ctx lasts, so that the clients do not reconnect at once. The
// channel is closed when all have been removed.
func (c *Connections[T]) Drain(ctx context.Context, end func(T)) <-chan struct{} {
	c.mu.Lock()
	if !c.draining && len(c.open) == 0 {
		close(c.drained)
	}
	c.draining = true
	c.mu.Unlock()

	open, began := c.All(), time.Now()
	interval := min(drainInterval, maxSpread/time.Duration(len(open)+1))
	for i, conn := range open {
		if wait := time.Until(began.Add(interval * time.Duration(i))); wait > 0 && ctx.Err() == nil {
			time.Sleep(wait)
		}
		end(conn)
	}
	return c.drained
}
