package compat

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const module = "github.com/jetbridge/jetbridge"

// layers lists the product's trees. A package imports only from its own tree and from the layers below it.
var layers = [][]string{
	{""},
	{"internal/cli"},
	{"sidecar"},
	{"internal/doctor"},
	{"config"},
	{"ws", "internal/support", "internal/postgres"},
	{"jetstream", "internal/web", "internal/state", "internal/publish", "internal/access/auth", "internal/access/grants"},
	{"internal/nats"},
	{"bridge"},
	{"internal/access"},
	{"internal/catalog"},
	{"client", "internal/query", "internal/keyfile", "internal/heap"},
	{"internal/event", "internal/subject", "internal/refusal", "internal/wait", "internal/charset", "internal/seal"},
}

// outside are the trees that the binary does not link.
var outside = []string{"internal/testing", "examples"}

// confined names the only trees that may import a library.
var confined = map[string][]string{
	"github.com/nats-io/nats-server": {"internal/nats/natsd"},
	"github.com/jackc/":              {"internal/postgres"},
	"github.com/gorilla/websocket":   {"ws", "client", "internal/cli"},
	"github.com/nats-io/nats.go": {
		"jetstream", "internal/nats", "internal/state", "internal/access/grants", "internal/publish", "internal/postgres",
		"internal/support", "internal/doctor", "sidecar", "internal/cli",
	},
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

// treeOf returns the innermost of the trees that holds a package, or "?".
func treeOf(name string, trees []string) string {
	for ; !slices.Contains(trees, name); name = path.Dir(name) {
		if name == "." {
			return "?"
		}
	}
	return name
}

func layerOf(tree string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, tree) })
}

func TestImportsRunOneWay(t *testing.T) {
	trees := slices.Concat(layers...)
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		name, _ := local(paths[0])
		if treeOf(name, outside) != "?" {
			continue
		}
		tree := treeOf(name, trees)
		if tree == "?" {
			t.Errorf("%s has no layer; give it one here and in docs/internals/architecture.md", name)
		}
		for _, imported := range paths[1:] {
			if other, ok := local(imported); ok {
				if otherTree := treeOf(other, trees); otherTree != tree && layerOf(otherTree) <= layerOf(tree) {
					t.Errorf("%q imports %s, which is not below it", name, other)
				}
			}
			for library, allowed := range confined {
				if strings.HasPrefix(imported, library) && treeOf(name, allowed) == "?" {
					t.Errorf("%q imports %s", name, imported)
				}
			}
		}
	}
}
