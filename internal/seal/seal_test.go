package seal

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair returns both ends of a TLS connection, after the handshake.
func pair(t *testing.T) (server, client *tls.Conn) {
	t.Helper()
	certified := httptest.NewTLSServer(nil)
	t.Cleanup(certified.Close)
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	defer tcp.Close()
	raw, err := net.Dial("tcp", tcp.Addr().String())
	ok(t, err)
	config := certified.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	config.ServerName = "127.0.0.1"
	client = tls.Client(raw, config)
	accepted, err := NewListener(tcp, certified.TLS).Accept()
	ok(t, err)
	server = accepted.(*tls.Conn)
	t.Cleanup(func() { client.Close(); server.Close() })
	shaken := make(chan error)
	go func() { shaken <- client.Handshake() }()
	ok(t, errors.Join(server.Handshake(), <-shaken))
	return server, client
}

func TestSealedAndOrdinaryWritesMakeOneStream(t *testing.T) {
	server, client := pair(t)
	large := bytes.Repeat([]byte("sealed "), 5000) // several records
	_, err := server.Write([]byte("before "))
	ok(t, err)

	s := Divert(server)
	records, err := s.Append(nil, large)
	ok(t, err)
	_, err = server.Write([]byte("unasked ")) // It is held, as an answer to a key update is.
	ok(t, err)
	records, err = s.Append(records, []byte("last "))
	ok(t, err)
	if bytes.Contains(records, []byte("sealed")) {
		t.Fatal("the records are not encrypted")
	}
	_, err = s.Conn.Write(records)
	ok(t, err)

	s.Restore()
	_, err = server.Write([]byte("after"))
	ok(t, errors.Join(err, server.Close()))
	got, err := io.ReadAll(client)
	ok(t, err)
	if want := "before " + string(large) + "unasked last after"; string(got) != want {
		t.Fatalf("got %d bytes, want %d", len(got), len(want))
	}
}

func TestWhatTLSWritesByItselfIsBounded(t *testing.T) {
	server, _ := pair(t)
	s := Divert(server)
	for range maxUnasked {
		_, _ = server.Write([]byte{1})
	}
	if records, err := s.Append(nil, []byte("x")); !errors.Is(err, errUnasked) || len(records) > 2*maxUnasked {
		t.Fatalf("got %d bytes and %v", len(records), err)
	}
}
