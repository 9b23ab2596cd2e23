package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// place is where a value was written: a line of a file, or a variable.
type place struct {
	source string // the file's path or the variable's name
	line   int    // from 1, or 0 for none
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

// readText returns a file as UTF-8. A file whose name says that it is JSON must be JSON.
func readText(path string) (string, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, cause(err))
	}
	// With one kind of line ending, every error counts lines in the same way.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(charset.ToUTF8(raw)))
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", place{path, i + 1}.errorf("the text is not UTF-8; save the file as UTF-8")
		}
	}
	if strings.EqualFold(filepath.Ext(path), ".json") && strings.TrimSpace(text) != "" {
		_, err = compactJSON(path, text)
	}
	return text, err
}

// compactJSON removes the spaces and needless escapes of JSON text. Members keep their order, and numbers their digits.
func compactJSON(source, text string) ([]byte, error) {
	value := jsontext.Value(text)
	err := value.Format()
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return value, err
	}
	at := place{source, lineAt(text, int(syntax.ByteOffset))}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return nil, at.errorf("the key %.40q is given twice; keep one", syntax.JSONPointer.LastToken())
	}
	return nil, at.errorf("not valid JSON: %w (JSON has no comments or trailing commas; a .yaml file may)", syntax.Err)
}

// cause strips the operation and the path from a file's error.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(offset, len(text))], "\n")
}
