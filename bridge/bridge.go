// Package bridge turns a log of messages into ordered, resumable subscriptions.
package bridge

import (
	"context"
	"errors"

	"github.com/jetbridge/jetbridge/internal/port"
)

// Bridge fans one log out to subscribers. It is safe for concurrent use.
type Bridge struct{}

// New checks the options and compiles the topics' schemas. It does no I/O.
func New(log Log, opts Options) (*Bridge, error) { return nil, errors.ErrUnsupported }

// Run follows the log until ctx ends, and then returns nil. It waits for a log that
// is out of reach; an error means that a person must change something.
func (b *Bridge) Run(ctx context.Context) error { return errors.ErrUnsupported }

// Ready returns nil while the bridge follows the log, and otherwise the cause.
func (b *Bridge) Ready() error { return errors.ErrUnsupported }

// Port is for jetbridge's own packages.
func (b *Bridge) Port(port.Key) port.Hub { return nil }
