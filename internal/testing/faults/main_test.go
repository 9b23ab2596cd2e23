package faults

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

func TestMain(m *testing.M) {
	if os.Getenv(probeEnv) != "" {
		log.Fatal(runProbe(os.Args[1], os.Args[2]))
	}
	if !suite.Faults.On() && !suite.Long.On() && !suite.Releases.On() { // Each test of those keeps a cluster busy.
		suite.Parallel(8)
	}
	goleak.VerifyTestMain(m)
}

var began = time.Now()

// now is the clock of every history.
func now() time.Duration { return time.Since(began) }

// newTimeline returns a function that logs a line with its time. Without -v the lines
// wait for the test's end, so that the report of a failure begins with its cause.
func newTimeline(t *testing.T) func(format string, args ...any) {
	var mu sync.Mutex
	var lines []string
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		if len(lines) > 0 {
			t.Logf("the timeline:\n%s", strings.Join(lines, "\n"))
		}
	})
	return func(format string, args ...any) {
		t.Helper()
		line := fmt.Sprintf("%8.3f ", now().Seconds()) + fmt.Sprintf(format, args...)
		if testing.Verbose() {
			t.Log(line)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, line)
	}
}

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
