package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/jetbridge/jetbridge/internal/wait"
)

const firstPause, maxPause = 100 * time.Millisecond, 5 * time.Second

// retries decides whether to try again, over one run of failures.
type retries struct {
	canRenew bool
	// triedFreshToken is true once unauthorized or forbidden has had its one retry with a new token.
	triedFreshToken bool
	// pause is the last pause, before jitter.
	pause time.Duration
}

func (c *Client) newRetries() retries { return retries{canRenew: c.opts.NewToken != nil} }

// worthwhile reports whether another attempt may succeed. If the fault may be that of
// the token that was sent, it marks the token, so that the next attempt gets a new one.
func (r *retries) worthwhile(err error, sent *token) bool {
	if _, interrupted := errors.AsType[interruption](err); interrupted {
		return true
	}
	refusal, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	switch refusal.Code {
	case "unauthorized", "forbidden": // A new token may have a new key or a new grant.
		if r.triedFreshToken {
			return false
		}
		r.triedFreshToken = true
	case "token_expired": // Each expiry gets a new token.
	default:
		return refusal.Temporary()
	}
	sent.refused.Store(true)
	return r.canRenew
}

// wait pauses for about twice as long as the last time. The jitter keeps many clients from returning at once.
func (r *retries) wait(ctx context.Context) error {
	r.pause = min(max(2*r.pause, firstPause), maxPause)
	return wait.Sleep(ctx, r.pause/2+rand.N(r.pause/2))
}
