package compat

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const module = "github.com/jetbridge/jetbridge"

// layers lists the product's packages. Each imports only from the layers below its own.
var layers = [][]string{
	{""},
	{"internal/cli", "sidecar"},
	{"internal/app"},
	{"config"},
	{
		"jetstream", "ws", "internal/sse", "internal/presence", "internal/auth", "internal/grants", "internal/state", "internal/publish",
		"internal/httpapi", "internal/console", "internal/metrics", "internal/natsd", "internal/relay", "internal/support", "internal/erase",
	},
	{"internal/index"},
	{"internal/natsio", "internal/wire", "internal/headers", "internal/outbox"},
	{"bridge"},
	{"internal/session"},
	{"internal/feed", "internal/access"},
	{"internal/catalog", "internal/apikey"},
	{"internal/schema", "internal/port"},
	{"client", "internal/charset", "internal/seal"},
}

// outside are the packages that the binary does not link.
var outside = []string{"internal/testing/compat", "internal/testing/e2e", "internal/testing/faults", "internal/testing/natstest", "internal/testing/pgtest", "internal/testing/postgres", "internal/testing/rig", "examples/orderboard"}

// confined names the only packages that may import a library.
var confined = map[string][]string{
	"github.com/nats-io/nats-server": {"internal/natsd"},
	"github.com/jackc/pgx":           {"internal/outbox"},
	"github.com/gorilla/websocket":   {"ws", "internal/cli"},
	"github.com/nats-io/nats.go":     {"jetstream", "internal/index", "internal/natsio", "internal/presence", "internal/grants", "internal/state", "internal/publish", "internal/relay", "internal/support", "internal/erase", "internal/natsd", "internal/app", "internal/cli"},
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir = rig.Root(t)
	out, err := rig.Output(cmd)
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func local(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path, module)
	return strings.TrimPrefix(rest, "/"), ok
}

func layerOf(name string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, name) })
}

func TestImportsRunOneWay(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		name, _ := local(paths[0])
		if slices.Contains(outside, name) {
			continue
		}
		if layerOf(name) < 0 {
			t.Errorf("%s has no layer; give it one here and in docs/architecture.md", name)
		}
		for _, path := range paths[1:] {
			if imported, ok := local(path); ok && layerOf(imported) <= layerOf(name) {
				t.Errorf("%q imports %s, which is not below it", name, imported)
			}
			for library, allowed := range confined {
				if strings.HasPrefix(path, library) && !slices.Contains(allowed, name) {
					t.Errorf("%q imports %s", name, path)
				}
			}
		}
	}
}
