//go:build !linux

package ws

// poller takes no socket here, so each waits in a read of its own.
type poller struct{}

type pollState struct{}

func (*poller) watch(*socket) bool { return false }
func (*poller) release(*socket)    {}
