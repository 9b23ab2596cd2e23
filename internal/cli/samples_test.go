package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	yamlBlock = regexp.MustCompile("(?ms)^```ya?ml\n(.*?)^```")
	// A block without topics, such as a Kubernetes manifest, is not a whole settings file.
	hasTopics, hasAuth = regexp.MustCompile(`(?m)^topics:`), regexp.MustCompile(`(?m)^auth:`)
)

// Every settings file in the repository, and every whole one in the manual, passes check.
func TestSamplesPassCheck(t *testing.T) {
	files, blocks := 0, 0
	check := func(name, path, prose string) {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			// A sample may say, in a comment or the prose around it, that it leaves these to the environment.
			for variable, value := range map[string]string{
				"JETBRIDGE_AUTH_CALLBACK_URL": "http://127.0.0.1:3000/auth",
				"JETBRIDGE_AUTH_JWT_SECRET":   strings.Repeat("s", 32),
			} {
				if strings.Contains(string(text)+prose, variable) {
					t.Setenv(variable, value)
				}
			}
			if r := run(t.Context(), "", "check", "--config", path); r.err != nil {
				t.Error(r.err)
			}
		})
	}
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch name := entry.Name(); {
		case entry.IsDir() && (name == "node_modules" || name == ".git" || name == "testdata"):
			return fs.SkipDir
		case strings.HasPrefix(name, "jetbridge") && filepath.Ext(name) == ".yaml":
			files++
			check(path, path, "")
		case filepath.Ext(name) == ".md":
			page, err := os.ReadFile(path)
			for _, block := range yamlBlock.FindAllSubmatch(page, -1) {
				if !hasTopics.Match(block[1]) {
					continue
				}
				prose := ""
				if !hasAuth.Match(block[1]) {
					prose = string(page)
				}
				blocks++
				check(path, settingsFile(t, string(block[1])), prose)
			}
			return err
		}
		return nil
	})
	if err != nil || files == 0 || blocks == 0 {
		t.Errorf("checked %d files and %d blocks: %v", files, blocks, err)
	}
}
