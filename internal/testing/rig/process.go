package rig

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a program that a test can start, harm and start again. Its output is
// kept across runs and shown if the test fails. A data race or a panic in it fails the test.
type Process struct {
	// Args, Env and Dir may be changed between runs. Env is added to the test's own,
	// less its JETBRIDGE_* variables; the last value of a name wins.
	Args []string
	Env  []string
	Dir  string

	t              testing.TB
	stdout, stderr buffer
	cmd            *exec.Cmd
	exited         chan struct{}
}

// NewProcess returns a process that has not started, with an empty working directory.
func NewProcess(t testing.TB, args ...string) *Process {
	p := &Process{Args: args, Dir: t.TempDir(), t: t}
	t.Cleanup(func() {
		p.Kill()
		log := p.Log()
		for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: ", "panic serving"} {
			if at := strings.Index("\n"+log, sign); at >= 0 {
				t.Errorf("%s crashed or raced:\n%.8000s", filepath.Base(p.Args[0]), log[at:])
			}
		}
		if t.Failed() {
			lines := slices.Collect(strings.Lines(log))
			t.Logf("the log of %s ends:\n%s", filepath.Base(p.Args[0]), strings.Join(lines[max(0, len(lines)-15):], ""))
		}
	})
	return p
}

// Launch starts the process and does not wait for it to be ready.
func (p *Process) Launch() {
	p.t.Helper()
	if p.Running() {
		p.t.Fatalf("%s is running already", p.Args[0])
	}
	cmd := exec.Command(p.Args[0], p.Args[1:]...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "JETBRIDGE_") })
	cmd.Env = slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0"}, p.Env)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.Dir, &p.stdout, &p.stderr, childAttributes
	cmd.WaitDelay = 5 * time.Second
	if err := Spawn(cmd); err != nil {
		p.t.Fatal(err)
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Wait reports the exit code.
		close(exited)
	}()
}

// Running reports whether the process has started and not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// PID is the id of the latest run.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal signals the process, if it runs. On Windows, which can only kill, any other signal skips the test.
func (p *Process) Signal(sig os.Signal) {
	if runtime.GOOS == "windows" && sig != os.Kill {
		p.t.Skip("this test needs signals, which Windows lacks")
	}
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(sig) // It fails only for a process that has exited.
	}
}

// Pause freezes the process with its connections open.
func (p *Process) Pause() {
	p.Signal(sigStop)
	if p.Running() {
		awaitStop(p.PID())
	}
}

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(sigCont) }

// Kill ends the process as kill -9 does, if it runs, and waits for that.
func (p *Process) Kill() {
	if p.cmd != nil {
		p.Signal(os.Kill)
		<-p.exited
	}
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.Resume()
	return p.Wait()
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not exit", p.Args[0])
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log is what all runs wrote to standard error.
func (p *Process) Log() string { return p.stderr.String() }

// Output is what all runs wrote to standard output.
func (p *Process) Output() string { return p.stdout.String() }

// WaitLog waits until Log holds the text.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	p.await("the log line "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// WriteFile writes a file in Dir and returns its path.
func (p *Process) WriteFile(name, content string) string {
	p.t.Helper()
	path := filepath.Join(p.Dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		p.t.Fatal(err)
	}
	return path
}

// await is Eventually that gives up as soon as the process has exited.
func (p *Process) await(what string, holds func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		running := p.Running()
		if holds() {
			return true
		}
		if !running {
			p.t.Fatalf("%s exited while the test waited for %s", filepath.Base(p.Args[0]), what)
		}
		return false
	})
}

type buffer struct {
	mu    sync.Mutex
	bytes bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.String()
}
