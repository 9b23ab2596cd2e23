// Package manual gives tests the code blocks of the manual, so that they run what it prints.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Sample is a fenced block.
type Sample struct {
	// Page is the path from the repository's root, and Section the nearest heading of the second level.
	Page, Section  string
	Language, Text string
}

var sectionOrBlock = regexp.MustCompile("(?ms)^## ([^\n]+)|^ *```(\\w*)\n(.*?)^ *```$")

// repository is the nearest folder with a go.mod, from the test's own upwards.
func repository() fs.FS {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return os.DirFS(dir)
}

func read(t testing.TB, name string) string {
	t.Helper()
	content, err := fs.ReadFile(repository(), name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func pages() []string {
	user, _ := fs.Glob(repository(), "docs/*.md")
	internals, _ := fs.Glob(repository(), "docs/*/*.md")
	return append(append(user, internals...), "README.md")
}

func samplesOf(t testing.TB, page string) (samples []Sample) {
	t.Helper()
	var section string
	for _, match := range sectionOrBlock.FindAllStringSubmatch(read(t, page), -1) {
		if match[1] != "" {
			section = match[1]
		} else {
			samples = append(samples, Sample{page, section, match[2], match[3]})
		}
	}
	return samples
}

// All returns the blocks of every page.
func All(t testing.TB) (samples []Sample) {
	t.Helper()
	for _, page := range pages() {
		samples = append(samples, samplesOf(t, page)...)
	}
	return samples
}

// Block returns the page's first block that holds a text. Write both as literals,
// because that is how TestEverySampleHasATest finds the call.
func Block(t testing.TB, page, holding string) string {
	t.Helper()
	for _, sample := range samplesOf(t, page) {
		if strings.Contains(sample.Text, holding) {
			return sample.Text
		}
	}
	t.Fatalf("%s has no code block with %q", page, holding)
	return ""
}
