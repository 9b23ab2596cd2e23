// Command bundle joins the browser client's modules into jetbridge.js. Run it with `go generate ./client`.
// The bundle is committed, so that `go install` needs neither Node nor esbuild.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/evanw/esbuild/pkg/api"
)

const output = "jetbridge.js"

func main() {
	script, err := bundle(".")
	if err == nil {
		err = os.WriteFile(output, script, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// bundle returns the script for the client in dir. It is not minified, so that a page's stack traces can be read.
func bundle(dir string) ([]byte, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	result := api.Build(api.BuildOptions{
		AbsWorkingDir: dir,
		EntryPoints:   []string{"src/index.js"},
		Bundle:        true,
		Format:        api.FormatESModule,
		Target:        api.ES2022,
		Banner:        map[string]string{"js": "// Code generated from client/src by `go generate ./client`. DO NOT EDIT."},
	})
	if problems := append(result.Errors, result.Warnings...); len(problems) > 0 {
		return nil, errors.New(strings.Join(api.FormatMessages(problems, api.FormatMessagesOptions{}), ""))
	}
	return result.OutputFiles[0].Contents, nil
}
