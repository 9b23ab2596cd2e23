//go:build unix

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

// reader follows a page of the manual from top to bottom, in an empty directory. The
// test fails if it leaves out a command or a file that the page prints.
type reader struct {
	t        *testing.T
	dir, bin string
	// local, if set, points a line at a test's own bridge.
	local func(line string) string
	// steps are the lines of the sh blocks, and the yaml and go blocks whole.
	steps []string
}

// newReader's tests are not parallel, as all use the default ports.
func newReader(t *testing.T, page string) *reader {
	suite.Manual.Require(t)
	for _, address := range []string{"127.0.0.1:8080", "127.0.0.1:4222"} {
		ln, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatalf("the manual's commands would reach another program: %v", err)
		}
		ln.Close()
	}
	r := &reader{t: t, dir: t.TempDir(), bin: t.TempDir()}
	for _, block := range fencedBlock.FindAllStringSubmatch(filesText(t, page), -1) {
		switch block[1] {
		case "sh":
			r.steps = slices.AppendSeq(r.steps, strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")))
		case "yaml", "go":
			r.steps = append(r.steps, block[2])
		}
	}
	t.Cleanup(func() {
		if len(r.steps) > 0 && !t.Failed() {
			t.Errorf("%s goes on, untested, with %q", page, r.steps)
		}
	})
	return r
}

// shellFor returns a shell in which the manual's commands reach b, so that it needs no fixed port.
func shellFor(t *testing.T, b *rig.Bridge) *reader {
	r := &reader{t: t, dir: b.Dir, bin: t.TempDir()}
	r.install()
	r.local = func(line string) string {
		return fmt.Sprintf("set -e; export JETBRIDGE_URL=%s JETBRIDGE_NATS_URL=%s API_KEY=%s\n", b.URL, b.NATSURL, b.Key) +
			strings.ReplaceAll(line, "http://127.0.0.1:8080", b.URL)
	}
	return r
}

// next takes the page's next step, which must begin as expected.
func (r *reader) next(begins string) string {
	r.t.Helper()
	if len(r.steps) == 0 || !strings.HasPrefix(r.steps[0], begins) {
		r.t.Fatalf("the page goes on with %q, want %q", r.steps, begins)
	}
	step := r.steps[0]
	r.steps = r.steps[1:]
	return step
}

func (r *reader) save(name, content string) {
	r.t.Helper()
	path := filepath.Join(r.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// install stands for go install, which would fetch a release and not this checkout.
func (r *reader) install() {
	r.t.Helper()
	if err := os.Symlink(rig.Binary(r.t), filepath.Join(r.bin, "jetbridge")); err != nil {
		r.t.Fatal(err)
	}
}

// terminal is a line that was typed into a shell. It has a process group of its own,
// as Ctrl-C must also reach the program that go run starts.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}
	screen string // the file with its output
}

// start types a line, and waits until the screen shows all that is wanted.
func (r *reader) start(line string, want ...string) *terminal {
	r.t.Helper()
	screen, err := os.Create(filepath.Join(r.t.TempDir(), "screen"))
	if err != nil {
		r.t.Fatal(err)
	}
	defer screen.Close()
	if r.local != nil {
		line = r.local(line)
	}
	cmd := exec.Command("bash", "-c", line)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "JETBRIDGE_") })
	cmd.Env = append(cmd.Env, "PATH="+r.bin+":"+os.Getenv("PATH"))
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = r.dir, screen, screen, &syscall.SysProcAttr{Setpgid: true}
	if err := rig.Spawn(cmd); err != nil {
		r.t.Fatal(err)
	}
	term := &terminal{r.t, cmd, make(chan struct{}), screen.Name()}
	go func() {
		_ = cmd.Wait() // ProcessState has the exit code.
		close(term.exited)
	}()
	r.t.Cleanup(func() {
		term.signal(syscall.SIGINT)
		term.wait()
		if r.t.Failed() {
			r.t.Logf("$ %s\n%s", strings.TrimSpace(line), term.shown())
		}
	})
	rig.Eventually(r.t, "the output of "+line, func() bool {
		running, text := term.running(), term.shown()
		missing := slices.IndexFunc(want, func(part string) bool { return !strings.Contains(text, part) })
		if missing >= 0 && !running {
			r.t.Fatalf("%q ended without printing %q", line, want[missing])
		}
		return missing < 0
	})
	return term
}

// run is start for a line that ends by itself, and must succeed. It returns the output.
func (r *reader) run(line string, want ...string) string {
	r.t.Helper()
	term := r.start(line, want...)
	if code := term.wait(); code != 0 {
		r.t.Fatalf("%q exited with %d", line, code)
	}
	return term.shown()
}

func (term *terminal) shown() string {
	text, _ := os.ReadFile(term.screen)
	return string(text)
}

func (term *terminal) running() bool {
	select {
	case <-term.exited:
		return false
	default:
		return true
	}
}

func (term *terminal) signal(sig syscall.Signal) {
	if term.running() {
		_ = syscall.Kill(-term.cmd.Process.Pid, sig) // It fails only if all have exited.
	}
}

func (term *terminal) wait() int {
	term.t.Helper()
	defer term.signal(syscall.SIGKILL) // if the wait gives up
	rig.Eventually(term.t, term.cmd.String()+" to end", func() bool { return !term.running() })
	return term.cmd.ProcessState.ExitCode()
}

func (term *terminal) ctrlC() {
	term.t.Helper()
	term.signal(syscall.SIGINT)
	if code := term.wait(); code != 0 {
		term.t.Fatalf("%s exited with %d after Ctrl-C", term.cmd, code)
	}
}

func natsOnItsDefaultPort(t *testing.T) *natstest.Server {
	return natstest.Start(t, func(o *server.Options) { o.Port = server.DEFAULT_PORT })
}

func TestAsPrintedInTheREADME(t *testing.T) {
	r := newReader(t, "README.md")
	rig.Binary(t) // fills the build cache, which takes longer than any wait allows
	// A copy, as dev keeps its data in the working directory.
	for _, name := range checkoutFiles(t) {
		content, err := os.ReadFile(filepath.Join(rig.Root(t), name))
		if err != nil {
			t.Fatal(err)
		}
		r.save(name, string(content))
	}
	r.start(r.next("go run . dev"), "jetbridge is ready", "http://127.0.0.1:8080/console", " pub orders.42 ")
	r.next("go test ./...\n") // would run this test again
	r.run(r.next("curl"), `"ids":[1]`)
	r.run("curl -f http://127.0.0.1:8080/console http://127.0.0.1:8080/client.js", "<title>", "fetchState")

	// The lines about Postgres are from the guide, which has a test of its own.
	guide := filesText(t, "docs/postgres.md")
	for line := range strings.Lines(r.next("postgres:") + r.next("jetbridge sql") + r.next("jetbridge serve")) {
		if line, _, _ = strings.Cut(line, "#"); !strings.Contains(guide, strings.TrimSpace(line)+"\n") {
			t.Errorf("docs/postgres.md lacks the line %q", line)
		}
	}
}

func TestAsPrintedInTheStartPage(t *testing.T) {
	r := newReader(t, "docs/start.md")
	r.next("go install " + captures(t, filesText(t, "go.mod"), `(?m)^module (\S+)`, 1)[0] + "@latest\n")
	r.install()
	dev := r.start(r.next("jetbridge dev"), "jetbridge is ready", "http://127.0.0.1:8080/console")
	r.run(r.next("jetbridge pub"), "1\n")
	r.start(r.next("jetbridge tail"), `{"id":1,`, `"total":42`).ctrlC()
	dev.ctrlC()

	r.save("jetbridge.yaml", r.next("auth:"))
	r.run(r.next("jetbridge check"), "ok: orders (published)")
	r.run(r.next("openssl"))
	serve := r.start(r.next("JETBRIDGE_API_KEY="), "msg=ready")
	r.run(r.next("curl http://127.0.0.1:8080/publish"), `"ids":[`)
	r.run(r.next("curl http://127.0.0.1:8080/state"), `"complete":true`, `"total":42`)
	serve.ctrlC()
}

func TestTheManualsEmbedderAsPrinted(t *testing.T) {
	newReader(t, "no page").runEmbedder(manual.Block(t, "docs/services.md", "ws.New("))
}
