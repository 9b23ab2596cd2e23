package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// node is a value of a YAML or JSON document. A scalar keeps its spelling, as only
// the setting knows whether 0123 is a number or a password.
type node struct {
	kind kind
	at   place
	text string // a scalar as it was written, without quotes
	// literal is a number or boolean as JSON. It is empty for a string.
	literal string
	items   []*node
	members []member
}

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

type member struct {
	key   string
	at    place
	value *node
}

// place is where a value was written: a line of a file, or a variable.
type place struct {
	source string
	line   int
}

func (p place) String() string {
	if p.line == 0 {
		return p.source
	}
	return fmt.Sprintf("%s, line %d", p.source, p.line)
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// readDocument parses a file: as JSON if its name says so, and otherwise as YAML.
func readDocument(path string) (*node, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, cause(err))
	}
	// With one kind of line ending, every error counts lines in the same way.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(charset.ToUTF8(raw)))
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, place{path, i + 1}.errorf("the text is not UTF-8; save the file as UTF-8")
		}
	}
	if strings.EqualFold(filepath.Ext(path), ".json") {
		return parseJSON(path, []byte(text))
	}
	return parseYAML(path, text)
}

// cause strips the operation and the path from a file's error.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n"))
}
