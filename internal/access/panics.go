package access

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// Recover, when deferred, logs a panic and sets err, so that the client is told to try again.
// Defer it around each call of an embedding program's function. Such calls run where net/http
// cannot clean up: on a hijacked connection, or on a goroutine of the bridge's own.
func (g *Guard) Recover(function string, err *error) {
	if value := recover(); value != nil {
		g.opts.Logger.Error(function+" panicked, so the client is told to try again", "panic", value, "stack", string(debug.Stack()))
		*err = fmt.Errorf("%s panicked", function)
	}
}

func (g *Guard) appConfirms(ctx context.Context, c Caller) (_ Caller, err error) {
	defer g.Recover("Authorizer.Confirm", &err)
	return g.opts.App.Confirm(ctx, c)
}

func (g *Guard) appAllows(ctx context.Context, c Caller, f subject.Filter) (_ bool, err error) {
	defer g.Recover("Authorizer.Allow", &err)
	return g.opts.App.Allow(ctx, c, f.Topic, f.Subject)
}
