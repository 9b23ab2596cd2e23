package rig

import "testing"

// At returns a Bridge for dialling a server that the test runs in its own process.
// It has no Process.
func At(t testing.TB, url string) *Bridge {
	return &Bridge{Process: &Process{t: t}, URL: url}
}
