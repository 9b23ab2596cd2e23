//go:build unix

package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// build compiles a program into the reader's directory.
func (r *reader) build(name, source string) {
	r.t.Helper()
	r.save(name+".go", source)
	// Outside the checkout, the program cannot import internal packages.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", filepath.Join(r.dir, name), filepath.Join(r.dir, name+".go"))
	build.Dir = rig.Root(r.t)
	if _, err := rig.Output(build); err != nil {
		r.t.Fatalf("%s does not compile: %v", name, err)
	}
}

// releasedSample is a Go program of the released manual.
func releasedSample(t *testing.T, name string) string {
	return filesText(t, "internal/testing/compat/testdata/samples/"+name+"/main.go")
}

func TestTheGoProducersAndTheReleasedConsumerAsPrinted(t *testing.T) {
	for name, producer := range map[string]string{
		"released": releasedSample(t, "produce"),
		"today":    manual.Block(t, "docs/publish.md", "js.Publish(context"),
	} {
		t.Run(name, func(t *testing.T) {
			r := newReader(t, "no page")
			r.install()
			r.build("produce", producer)
			r.build("consume", releasedSample(t, "consume"))
			r.save("jetbridge.yaml", "auth: {anonymous: true}\ntopics: [{name: orders, reach: published}]")
			r.start("jetbridge serve", "msg=ready")
			r.run("./produce")
			r.start("./consume 'http://127.0.0.1:8080/events?topic=orders&since=0&ping=5'", ` 42 {"type":"order","key":"1001"`)
		})
	}
}

func TestTheReleasedEmbedderAsPrinted(t *testing.T) {
	r := newReader(t, "no page")
	r.runEmbedder(releasedSample(t, "embed"))
}

// runEmbedder sends an event through a program that mounts the socket.
func (r *reader) runEmbedder(source string) {
	r.install()
	r.build("app", source)
	natsOnItsDefaultPort(r.t)
	r.start("./app")
	r.run("until curl -s http://127.0.0.1:8080; do sleep 0.1; done")
	r.run(`until jetbridge pub orders.42 '{"type":"order","key":"k","headers":{"operation":"delete"}}'; do sleep 0.1; done`)
	r.start("jetbridge tail orders:42 --since 0", `"key":"k"`).ctrlC()
}
