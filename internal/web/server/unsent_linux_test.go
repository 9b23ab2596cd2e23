package server

import (
	"net"
	"testing"
	"time"
)

func TestTheKernelQueuesLittleForASocketThatDoesNotRead(t *testing.T) {
	ln, err := Listen("127.0.0.1:0", "listen", nil, discard)
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	client, err := net.Dial("tcp", ln.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	conn, err := ln.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, bare := conn.(*net.TCPConn); !bare {
		t.Errorf("a %T loses the socket's fast way of writing", conn)
	}

	content := make([]byte, 16<<20)
	_ = conn.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
	if taken, _ := conn.Write(content); taken > 1<<20 {
		t.Errorf("the kernel took %d KiB", taken>>10)
	}
}
