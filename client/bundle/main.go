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

// internalProperties are shortened in the bundle. Each must be used only between the client's own modules:
// never in its API, on the wire, in a page's data or by the browser.
const internalProperties = `accepted announce answer answeredAt applyEvent askedAt attempts authenticating awaited base
	cancelRead checkCredential closed confirmUser context deadline drop edge end everJoined fail following getRows getToken
	handlers hangUp heardAt identifiers inStep isShort joined jwt keepFrom keepsPresent lastCommit link linkOf links
	listeners move moved onChange onCommit onDoubt onFrame onInterrupted onLost onPageEvent onPing onTick options
	overSSE pause prepare present publish published query readRoute release reload reopened request running schedule sendCommand setBehind shown
	silentTicks snapshot socketHung source staleAt start startedAt stop stores sub timer tried unchecked updateStatus user
	wantCommit wanted watchers within`

func main() {
	script, err := bundle(".")
	if err == nil {
		err = os.WriteFile(output, script, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// bundle returns the script for the client in dir.
func bundle(dir string) ([]byte, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	result := api.Build(api.BuildOptions{
		AbsWorkingDir:     dir,
		EntryPoints:       []string{"src/index.js"},
		Bundle:            true,
		Format:            api.FormatESModule,
		Target:            api.ES2022,
		MinifyWhitespace:  true,
		MinifyIdentifiers: true,
		MinifySyntax:      true,
		MangleProps:       "^(" + strings.Join(strings.Fields(internalProperties), "|") + ")$",
		Charset:           api.CharsetUTF8,
	})
	if problems := append(result.Errors, result.Warnings...); len(problems) > 0 {
		return nil, errors.New(strings.Join(api.FormatMessages(problems, api.FormatMessagesOptions{}), ""))
	}
	return result.OutputFiles[0].Contents, nil
}
