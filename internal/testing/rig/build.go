// Package rig runs jetbridge and nats-server as real processes for end-to-end
// tests, and talks to them as a user's programs would. Whatever it starts ends with
// its test. Methods with no error result fail the test, so they belong on the test's
// own goroutine.
package rig

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

var (
	moduleRoot = sync.OnceValues(func() (string, error) {
		out, err := Output(exec.Command("go", "env", "GOMOD"))
		return filepath.Dir(strings.TrimSpace(string(out))), err
	})
	plainBridge = sync.OnceValues(func() (string, error) { return build("jetbridge", ".") })
	raceBridge  = sync.OnceValues(func() (string, error) { return build("jetbridge-race", "-race", ".") })
	shortBridge = sync.OnceValues(func() (string, error) {
		race := "-race=" + strconv.FormatBool(raceEnabled)
		return build("jetbridge-short"+race, "-tags=shortsegments", race, ".")
	})
	natsServer = sync.OnceValues(func() (string, error) { return build("nats-server", "github.com/nats-io/nats-server/v2") })
)

// Root is the directory of the repository.
func Root(t testing.TB) string { return must(t, moduleRoot) }

// Binary is the path of jetbridge. It has the race detector if the test has.
func Binary(t testing.TB) string {
	if raceEnabled {
		return must(t, raceBridge)
	}
	return must(t, plainBridge)
}

func must(t testing.TB, get func() (string, error)) string {
	t.Helper()
	value, err := get()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// build keeps its output between runs and packages. That is safe, and quick, because
// go build is always asked, and links only when the binary there is out of date.
func build(name string, args ...string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	if err := touchSources(root); err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(cache, "jetbridge-rig", fmt.Sprintf("%.8x", sha256.Sum256([]byte(root))), name+programSuffix)
	if err := os.MkdirAll(filepath.Dir(binary), 0o750); err != nil {
		return "", err
	}
	lock := flock.New(binary + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", binary}, args...)...)
	cmd.Dir = root
	if _, err := Output(cmd); err != nil {
		return "", fmt.Errorf("build %s: %w", name, err)
	}
	return binary, nil
}

// touchSources lists every source directory. go test watches what a test opens, and
// would otherwise report a cached pass after a change to the binary under test.
func touchSources(root string) error {
	entries, err := os.ReadDir(root)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); entry.Type() == fs.ModeDir && name != "node_modules" && !strings.HasPrefix(name, ".") {
			if err := touchSources(filepath.Join(root, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// natsRelease builds a release of nats-server, unless it has been built, and returns its path.
func natsRelease(version string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	buildingRelease.Lock()
	defer buildingRelease.Unlock()
	dir, err := Output(exec.Command(filepath.Join(root, ".ci", "nats-releases"), version))
	return filepath.Join(strings.TrimSpace(string(dir)), "nats-server-"+version, "nats-server"+programSuffix), err
}

var buildingRelease sync.Mutex
