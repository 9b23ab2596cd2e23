package rig

import (
	"archive/zip"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

// firstRelease is the commit of the first release, which reads only format 1 of every store.
const firstRelease = "ee31c31"

// UseFirstRelease makes the next run use the first release, built from git history. It
// skips the test if that commit, or the modules that it needs, cannot be had.
func (b *Bridge) UseFirstRelease() {
	t := b.t
	t.Helper()
	dir := filepath.Join(must(t, os.UserCacheDir), "jetbridge-rig", firstRelease)
	check(t, os.MkdirAll(dir, 0o750))
	b.Args[0] = filepath.Join(dir, "jetbridge"+programSuffix)
	lock := flock.New(b.Args[0] + ".lock")
	check(t, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(b.Args[0]); err == nil {
		return
	}

	packed, err := Output(exec.Command("git", "-C", Root(t), "archive", "--format=zip", firstRelease))
	if err != nil {
		t.Skipf("the commit %s is not in this checkout: %v", firstRelease, err)
	}
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	check(t, err)
	source := t.TempDir()
	check(t, os.CopyFS(source, archive))
	if _, err := Output(exec.Command("go", "list", "-C", source, "-buildvcs=false", "-deps", ".")); err != nil {
		t.Skipf("the modules of %s cannot be fetched: %v", firstRelease, err)
	}
	_, err = Output(exec.Command("go", "build", "-C", source, "-buildvcs=false", "-ldflags=-w", "-o", b.Args[0]+".new", "."))
	check(t, err)
	check(t, os.Rename(b.Args[0]+".new", b.Args[0]))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
