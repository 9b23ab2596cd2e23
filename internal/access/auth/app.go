package auth

import "github.com/jetbridge/jetbridge/internal/access"

// App returns the callback as an [access.App], or nil if there is none.
func (g *Gate) App() access.App {
	if g.callback == nil {
		return nil
	}
	return g.callback
}

// MaxRechecks returns how many of the callback's requests in progress may be rechecks.
// The rest, which is half of them but at most 16, are kept for new clients.
func (g *Gate) MaxRechecks() int {
	if g.callback == nil {
		return 0
	}
	all := g.callback.Concurrency
	return max(1, all/2, all-16)
}
