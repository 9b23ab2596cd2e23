package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// Load reads the settings file at path, then the environment, and checks the result.
// With an empty path it reads the environment alone. It does not ask for a topic or
// an auth method, which only serving needs.
//
// An error is one line. It gives the file and line, or the variable, where the setting was
// written, and then the key and the fix. It never repeats a secret.
func Load(path string) (*Config, error) { return load(path, os.Environ()) }

// loader fills a Config, and checks it.
type loader struct {
	cfg *Config
	// err is the first rule that was broken.
	err error
}

func load(path string, environ []string) (*Config, error) {
	l := &loader{cfg: Default()}
	l.cfg.given = map[string]place{}
	dir := filepath.Dir(path)
	dataDir, err := filepath.Abs(filepath.Join(dir, l.cfg.NATS.Embedded.DataDir))
	if err != nil {
		return nil, fmt.Errorf("find the working directory: %w", err)
	}
	l.cfg.NATS.Embedded.DataDir = dataDir

	if path != "" {
		text, err := readText(path)
		if err != nil {
			return nil, err
		}
		root, err := parse(path, text)
		if err != nil {
			return nil, err
		}
		if err := (decoder{l, path, dir}).root(root); err != nil {
			return nil, err
		}
	}
	if err := l.readEnvironment(environ); err != nil {
		return nil, err
	}
	if err := l.cfg.Validate(); err != nil {
		return nil, err
	}
	return l.cfg, nil
}

// require records that the setting at key breaks a rule, unless ok.
func (l *loader) require(ok bool, key, format string, args ...any) {
	if !ok {
		l.err = cmp.Or(l.err, l.errorf(key, format, args...))
	}
}

func (l *loader) warn(key, format string, args ...any) {
	l.cfg.Warnings = append(l.cfg.Warnings, l.errorf(key, format, args...).Error())
}

// errorf makes a sentence that begins with key, after the place where key was written, if that is known.
func (l *loader) errorf(key, format string, args ...any) error {
	err := fmt.Errorf("%s %w", key, fmt.Errorf(format, args...))
	if at, ok := l.cfg.given[key]; ok {
		return at.errorf("%w", err)
	}
	return err
}

// isGiven reports whether Load found key in the file or the environment.
func (l *loader) isGiven(key string) bool {
	_, ok := l.cfg.given[key]
	return ok
}
