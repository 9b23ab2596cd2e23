package natsd

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func options(t *testing.T) Options {
	return Options{Listen: "127.0.0.1:0", DataDir: filepath.Join(t.TempDir(), "new", "data"), Dev: true, Logger: slog.New(slog.DiscardHandler)}
}

func start(t *testing.T, opts Options) *Server {
	t.Helper()
	s, err := Start(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// stream connects and makes sure of a stream that captures "orders".
func stream(t *testing.T, url string, opts ...nats.Option) jetstream.JetStream {
	t.Helper()
	nc, err := nats.Connect(url, append(opts, nats.Timeout(time.Minute), nats.NoReconnect())...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := js.CreateOrUpdateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"orders"}}); err != nil {
		t.Fatal(err)
	}
	return js
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error %q, want one line with %q", err, part)
		}
	}
}

func TestIDsContinueAfterARestart(t *testing.T) {
	t.Parallel()
	opts := options(t)
	first := start(t, opts)
	if _, err := stream(t, "", first.InProcess()).Publish(t.Context(), "orders", []byte("1")); err != nil {
		t.Fatal(err)
	}
	first.Close()

	ack, err := stream(t, start(t, opts).Addr()).Publish(t.Context(), "orders", []byte("2"))
	if err != nil || ack.Sequence != 2 {
		t.Fatalf("ack %+v, error %v; want id 2", ack, err)
	}
}

func TestADirectoryInUseIsRefused(t *testing.T) {
	t.Parallel()
	opts := options(t)
	start(t, opts)
	_, err := Start(opts)
	wantError(t, err, opts.DataDir, "in use", "nats.embedded.data_dir", "--data-dir")
}

func TestAFileIsNoDataDirectory(t *testing.T) {
	t.Parallel()
	opts := options(t)
	opts.DataDir = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(opts.DataDir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Start(opts)
	wantError(t, err, opts.DataDir, "nats.embedded.data_dir")
}

func TestAPortInUseNamesItsSettingAndFreesTheDirectory(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	opts := options(t)
	opts.Listen = taken.Addr().String()
	_, err = Start(opts)
	wantError(t, err, opts.Listen, "nats.embedded.listen", "--nats-listen")

	opts.Listen = "127.0.0.1:0"
	start(t, opts)
}

func TestFsyncReachesJetStream(t *testing.T) {
	t.Parallel()
	opts := options(t)
	if got := start(t, opts).ns.JetStreamConfig(); !got.SyncAlways {
		t.Errorf("zero gave %+v, want a sync of every write", got)
	}
	opts = options(t)
	opts.Fsync = 7 * time.Second
	if got := start(t, opts).ns.JetStreamConfig(); got.SyncAlways || got.SyncInterval != opts.Fsync {
		t.Errorf("7s gave %+v", got)
	}
}

func TestMaxPayloadAdmitsLargeEvents(t *testing.T) {
	t.Parallel()
	opts := options(t)
	opts.MaxPayload = 2 << 20
	if _, err := stream(t, start(t, opts).Addr()).Publish(t.Context(), "orders", make([]byte, 2<<20)); err != nil {
		t.Fatal(err)
	}
}

func TestWatchReportsAFailedWrite(t *testing.T) {
	t.Parallel()
	opts := options(t)
	s := start(t, opts)
	js := stream(t, s.Addr())

	// A file in the place of the messages' directory fails writes as a full disk
	// does, and for root too.
	msgs := filepath.Join(opts.DataDir, "jetstream", "$G", "streams", "S", "msgs")
	if err := os.Rename(msgs, msgs+".moved"); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(msgs, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	// Enough to need a new file, in case the first is open already.
	for range 20 {
		if err := js.Conn().Publish("orders", make([]byte, 1<<20)); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	wantError(t, s.Watch(ctx), "can no longer store", "free space")
}

func TestWatchIsQuietWhileAllIsWell(t *testing.T) {
	t.Parallel()
	s := start(t, options(t))
	stream(t, s.Addr())
	ctx, cancel := context.WithTimeout(t.Context(), 3500*time.Millisecond)
	defer cancel()
	if err := s.Watch(ctx); err != nil {
		t.Fatal(err)
	}
}
