package rig

import (
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestAFreeAddressStaysFreeWhileCommandsStart(t *testing.T) {
	var starting sync.WaitGroup
	t.Cleanup(starting.Wait)
	starting.Go(func() {
		for t.Context().Err() == nil {
			_, _ = Output(exec.Command("/no/such/program")) // it is forked all the same
		}
	})
	for range 500 {
		ln, err := net.Listen("tcp", FreeAddress(t))
		if err != nil {
			t.Fatal(err)
		}
		// Left open, as a child may hold it, and its claim keeps it from being picked again.
		t.Cleanup(func() { ln.Close() })
	}
}
