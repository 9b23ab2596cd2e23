package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
)

// Every settings file in the repository, and every block of settings in the manual, passes check.
func TestSamplesPassCheck(t *testing.T) {
	files := 0
	check := func(name, path string) {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			// A sample may say, in a comment that it leaves these to the environment.
			for variable, value := range map[string]string{
				"JETBRIDGE_AUTH_CALLBACK_URL": "http://127.0.0.1:3000/auth",
				"JETBRIDGE_AUTH_JWT_SECRET":   strings.Repeat("s", 32),
			} {
				if strings.Contains(string(text), variable) {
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
			check(path, path)
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Errorf("checked %d files: %v", files, err)
	}
	for _, sample := range manual.All(t) {
		if sample.Language != "yaml" {
			continue
		}
		// A block may leave the login or the topics to another page.
		for key, value := range map[string]string{"auth:": "{jwt: {secret: " + strings.Repeat("s", 32) + "}}", "topics:": "[{name: orders}]"} {
			if !strings.Contains("\n"+sample.Text, "\n"+key) {
				sample.Text += key + " " + value + "\n"
			}
		}
		check(sample.Page, settingsFile(t, sample.Text))
	}
}
