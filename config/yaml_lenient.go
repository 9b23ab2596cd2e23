package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v4"
)

// paddedTag marks a value whose first character was added by [correctLine].
const paddedTag = "!padded"

var (
	surrogatePair  = regexp.MustCompile(`^(?i:d[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})`)
	reservedStart  = regexp.MustCompile(`^(%|-[,\]])`)
	flowEndAsStart = regexp.MustCompile(`^[:-] [,\]}]`)
	deepIndent     = strings.Repeat(" ", 200)
)

func loadStrictly(lines []string) (documents []yaml.Node, err error) {
	err = yaml.Load([]byte(strings.Join(lines, "\n")), &documents, yaml.WithAllDocuments())
	return documents, err
}

// loadLeniently also accepts a few forms that the library refuses, but whose meaning is
// clear. It changes lines only where the parser stopped, so it cannot alter valid YAML.
func loadLeniently(lines []string) ([]yaml.Node, error) {
	for {
		documents, err := loadStrictly(lines)
		syntax, ok := errors.AsType[*yaml.LoadError](err)
		if !ok || syntax.Mark.Line < 1 || syntax.Mark.Line > len(lines) {
			return documents, err
		}
		i := syntax.Mark.Line - 1
		corrected := correctLine(lines[:i], lines[i], syntax)
		if corrected == lines[i] {
			return nil, err
		}
		lines[i] = corrected
	}
}

func correctLine(above []string, line string, syntax *yaml.LoadError) string {
	runes := []rune(line)
	before := string(runes[:min(max(syntax.Mark.Column-1, 0), len(runes))])
	rest := line[len(before):]
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(syntax.Message, p) })
	}
	switch {
	case strings.HasPrefix(line, "%YAML 1.2"), says("tab character") && strings.TrimSpace(line) == "":
		return ""
	case says("comment without preceding whitespace"):
		return before + " " + rest
	case says("Unicode character escape") && strings.HasSuffix(before, `\u`) && surrogatePair.MatchString(rest):
		// JSON writes an emoji as two escapes, and YAML as one.
		high, _ := strconv.ParseInt(rest[:4], 16, 32)
		low, _ := strconv.ParseInt(rest[6:10], 16, 32)
		return fmt.Sprintf("%sU%08x%s", strings.TrimSuffix(before, "u"), utf16.DecodeRune(rune(high), rune(low)), rest[10:])
	case says("cannot start any token") && reservedStart.MatchString(rest),
		says("expected node content") && flowEndAsStart.MatchString(line[max(len(before)-2, 0):]):
		// An unquoted value, such as a generated password, starts with punctuation.
		return before + paddedTag + " x" + rest
	case says("mapping values", "tab character") && !strings.HasPrefix(line, deepIndent) && endsInBrackets(above):
		// JSON was pasted with less indentation than its key.
		return deepIndent + line
	}
	return line
}

func endsInBrackets(lines []string) bool {
	_, err := loadStrictly(lines)
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	return ok && strings.Contains(syntax.ContextMsg, "flow")
}
