// Package peers is how bridges talk to each other over core NATS, where nothing is stored.
//
//   - A [Channel] carries a message to every bridge.
//   - A [Group] knows from heartbeats which bridges are running.
//   - An [Exchange] puts a request to all bridges, and says which did not answer.
//   - [Reconnects] signals that messages may have been missed.
//
// The caller names the NATS subjects, because users' permissions list them by feature.
package peers

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/jetbridge/jetbridge/internal/wait"
)

// Reconnects returns a channel that is signalled each time nc connects from now on, until ctx
// ends. That includes the first time, if nc is still dialling. Unreceived signals are merged into one.
func Reconnects(ctx context.Context, nc *nats.Conn) <-chan struct{} {
	statuses, signals := nc.StatusChanged(nats.CONNECTED), make(chan struct{}, 1)
	context.AfterFunc(ctx, func() { nc.RemoveStatusListener(statuses) })
	go func() {
		for range statuses {
			wait.Signal(signals)
		}
	}()
	return signals
}

// Channel carries values of T, as JSON, to every bridge that listens, the sender included.
// A bridge that is cut off from NATS misses them; see [Reconnects].
type Channel[T any] struct {
	Conn    *nats.Conn
	Subject string
}

// Send does not wait for the value to arrive.
func (c Channel[T]) Send(value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.Conn.Publish(c.Subject, body)
}

// Listen calls receive with each value, one at a time, until ctx ends. It returns once it has
// subscribed. A message that is not a T is passed over, so a subject can have other uses too.
func (c Channel[T]) Listen(ctx context.Context, receive func(T)) error {
	return listen(ctx, c.Conn, c.Subject, func(body []byte) {
		var value T
		if json.Unmarshal(body, &value) == nil {
			receive(value)
		}
	})
}

func listen(ctx context.Context, nc *nats.Conn, subject string, receive func(body []byte)) error {
	sub, err := nc.Subscribe(subject, func(m *nats.Msg) { receive(m.Data) })
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() }) // It fails only once the connection is closed.
	return nil
}
