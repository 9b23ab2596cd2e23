//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// prepare finds or builds, in dir, the programs that the trials need.
func (o *options) prepare(ctx context.Context, dir string, trials []trial) (err error) {
	o.archives, o.programs = &archives{dir: dir}, map[string]string{}
	if o.perf != "" {
		dir = o.perf // perf report reads symbols from the binary
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	for _, t := range trials {
		needed := []string{t.server}
		if scenarios[t.scenario].setup.nodes > 0 {
			needed = append(needed, natsSocket)
		}
		for _, server := range needed {
			if o.programs[server] == "" {
				if o.programs[server], err = o.program(ctx, server, dir); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (o *options) program(ctx context.Context, server, dir string) (string, error) {
	switch server {
	case ours:
		if o.jetbridge != "" {
			return locate(o.jetbridge)
		}
		return build(ctx, "..", ".", filepath.Join(dir, "jetbridge"))
	case peer, peerTuned:
		path, err := locate(o.centrifugo)
		if err != nil {
			return "", fmt.Errorf("%w: go install github.com/centrifugal/centrifugo/v6@v6.9.1, or pass -centrifugo or -alone", err)
		}
		return path, nil
	case natsSocket:
		return build(ctx, "..", "github.com/nats-io/nats-server/v2", filepath.Join(dir, "nats-server"))
	case bareLoop:
		return build(ctx, ".", "./bareloop", filepath.Join(dir, "bareloop"))
	default:
		return buildCommit(ctx, strings.TrimPrefix(server, atCommit))
	}
}

func build(ctx context.Context, module, pkg, path string) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = output(ctx, "go", "build", "-C", module, "-o", path, pkg)
	}
	return path, err
}

// buildCommit builds the jetbridge of a commit once for each version of Go, and keeps it in the user's cache.
func buildCommit(ctx context.Context, commit string) (string, error) {
	hash, err := output(ctx, "git", "rev-parse", "--verify", "--end-of-options", commit+"^{commit}")
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "jetbridge-bench", hash+"-"+runtime.Version())
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	source, err := os.MkdirTemp("", "jetbridge-bench-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	archive := filepath.Join(source, "source.tar")
	if _, err := output(ctx, "git", "-C", "..", "archive", "-o", archive, hash); err != nil {
		return "", err
	}
	if _, err := output(ctx, "tar", "-xf", archive, "-C", source); err != nil {
		return "", err
	}
	// A build that is cut short must not leave a file under the final name.
	partial, err := build(ctx, source, ".", path+".partial")
	if err != nil {
		return "", err
	}
	return path, os.Rename(partial, path)
}

// output runs a command, and returns the line that it printed.
func output(ctx context.Context, command ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s (to be run in the repository's bench/): %w\n%s", strings.Join(command, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// locate gives a program's absolute path, as servers run in directories of their own.
func locate(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
