package rig

import (
	"os"
	"testing"
	"time"
)

// Patience is how long the rig waits for anything. It is generous, as tests share their machine.
const Patience = 90 * time.Second

// Eventually waits until the condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// IsLong reports whether JETBRIDGE_LONG asks for the slow tests too.
func IsLong() bool { return os.Getenv("JETBRIDGE_LONG") != "" }

// Long skips the test unless [IsLong].
func Long(t testing.TB) {
	t.Helper()
	if !IsLong() {
		t.Skip("a long test; set JETBRIDGE_LONG=1 to run it")
	}
}
