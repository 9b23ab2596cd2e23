//go:build !linux

package ws

// poller watches no socket on this system, so each socket has a goroutine that waits in a read.
type poller struct{}

type pollState struct{}

func (*poller) watch(*socket) bool { return false }
func (*poller) release(*socket)    {}
