package faults

import (
	"context"
	"log"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	if os.Getenv(probeEnv) != "" {
		log.Fatal(runProbe(os.Args[1], os.Args[2]))
	}
	goleak.VerifyTestMain(m)
}

var began = time.Now()

// now is the clock of every history.
func now() time.Duration { return time.Since(began) }

// pause paces a client or holds a fault. It reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
