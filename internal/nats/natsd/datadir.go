package natsd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// devFile is the file whose presence says that only "jetbridge dev" has used a data directory.
const devFile = "dev"

// lockDir stops a second process from using the directory. nats-server has no such lock,
// and two servers on one directory would acknowledge the same ids.
func lockDir(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("create the data directory: %w; %s to a writable one", err, dirAdvice)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data directory: %w; %s to a writable one", err, dirAdvice)
	case !locked:
		return nil, fmt.Errorf("the data directory %s is in use by another jetbridge; stop that one, or %s to another", dir, dirAdvice)
	}
	return lock, nil
}

// claimDir keeps "jetbridge dev", which shows everything to anyone, away from what "jetbridge serve" has
// stored. dev creates devFile and serve removes it, so dev refuses a directory that has data but lacks that file.
func claimDir(dir string, dev bool) error {
	path := filepath.Join(dir, devFile)
	if !dev {
		if !isFile(path) {
			return nil
		}
		return os.Remove(path)
	}
	if isFile(path) {
		return nil
	}
	if _, err := os.Stat(filepath.Join(dir, "jetstream")); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the data directory %s may hold private events of jetbridge serve, which dev would show to anyone; give dev another with --data-dir", dir)
	}
	return os.WriteFile(path, nil, 0o600)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
