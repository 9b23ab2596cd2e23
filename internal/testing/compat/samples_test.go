package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

// released holds the Go programs and examples of the released manual. Never change them.
const released = "testdata/samples"

// goWith runs the go command as if the files, named by their paths, had this content.
func goWith(t *testing.T, files map[string]string, verb string, args ...string) {
	t.Helper()
	dir, replace := t.TempDir(), map[string]string{}
	save := func(content []byte) string {
		path := filepath.Join(dir, fmt.Sprint(len(replace)))
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for path, content := range files {
		replace[path] = save([]byte(content))
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace})
	if out, err := exec.Command("go", append([]string{verb, "-overlay", save(overlay)}, args...)...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestTheSamplesOfTheReleasedManualAndOfTodaysCompile(t *testing.T) {
	t.Parallel()
	packages, _ := filepath.Glob(released + "/*")
	programs := map[string]string{}
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md"} {
		pages, _ := filepath.Glob(filepath.Join(rig.Root(t), pattern))
		for _, page := range pages {
			for i, block := range regexp.MustCompile("(?s)```go\n(package .*?)```").FindAllStringSubmatch(readFile(t, page), -1) {
				dir := fmt.Sprintf("testdata/%s-%d", filepath.Base(page), i)
				packages, programs[dir+"/main.go"] = append(packages, dir), block[1]
			}
		}
	}
	if len(programs) < 3 || len(packages) < len(programs)+6 {
		t.Fatalf("found only %q", packages)
	}
	// To list a package's export data, go compiles it, and links nothing.
	args := []string{"-export", "-test"}
	for _, dir := range packages {
		args = append(args, "./"+dir)
	}
	goWith(t, programs, "list", args...)
}

// The examples print ids, and a new stream's ids now start from the clock. So they
// get the changelog's upgrade step for that, and no other change.
func TestTheReleasedExamplesAsPrinted(t *testing.T) {
	suite.Manual.Require(t)
	fromOne := strings.NewReplacer("jetstream.Options{", "jetstream.Options{FirstID: 1, ", "config.Default()", "config.Default(); cfg.Stream.FirstID = 1")
	files, packages := map[string]string{}, []string{"-vet=off", "-count=1"}
	for _, name := range []string{"bridge", "sidecar", "ws"} {
		path := filepath.Join(released, name, "example_test.go")
		files[path], packages = fromOne.Replace(readFile(t, path)), append(packages, "./"+filepath.Dir(path))
	}
	goWith(t, files, "test", packages...)
}
