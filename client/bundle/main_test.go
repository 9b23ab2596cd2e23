package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestBundleIsCurrent(t *testing.T) {
	want, err := bundle("..")
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(filepath.Join("..", output))
	if err != nil {
		t.Fatal(err)
	}
	// Git may check the bundle out with Windows line ends.
	if !bytes.Equal(bytes.ReplaceAll(got, []byte("\r\n"), []byte("\n")), want) {
		t.Fatal("client/jetbridge.js is out of date; run `go generate ./client`")
	}
}
