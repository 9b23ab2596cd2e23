//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// server is the process under test.
type server struct {
	bin, dir string
	env      []string
	fail     func(error) // called if the process exits

	beside  []*server // further processes of the same run
	cmd     *exec.Cmd
	exited  chan struct{}
	leaving atomic.Bool // the process was asked to exit
}

// start runs the binary in s.dir. It inherits no environment, so a stray
// variable cannot change its settings or the address it binds.
func (s *server) start(args ...string) error {
	log, err := os.Create(filepath.Join(s.dir, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.bin, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.Env = append([]string{"HOME=" + s.dir, "TMPDIR=" + s.dir}, s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, make(chan struct{})
	go func() {
		if state := wait(cmd); !s.leaving.Swap(false) || !state.Success() {
			s.fail(fmt.Errorf("server exited: %s", state))
		}
		close(s.exited)
	}()
	return nil
}

// another prepares a further process, which stops with s.
func (s *server) another(bin string, env []string) (*server, error) {
	dir, err := os.MkdirTemp(s.dir, filepath.Base(bin))
	if err != nil {
		return nil, err
	}
	other := &server{bin: bin, dir: dir, env: env, fail: s.fail}
	s.beside = append(s.beside, other)
	return other, nil
}

func wait(cmd *exec.Cmd) *os.ProcessState {
	_ = cmd.Wait() // the state says as much
	return cmd.ProcessState
}

// startWithConfig writes config to a file and passes its path as the last argument.
func (s *server) startWithConfig(name, config string, args ...string) error {
	if err := certificate.write(s.dir); err != nil {
		return err
	}
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return err
	}
	return s.start(append(args, path)...)
}

// shutDown has the process exit in an orderly way, so that it can be started again on its data.
func (s *server) shutDown() error {
	s.leaving.Store(true)
	err := s.cmd.Process.Signal(syscall.SIGTERM)
	if err == nil {
		<-s.exited
	}
	return err
}

// stop kills the process. Its data is thrown away, so it need not drain.
func (s *server) stop() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // fails only if it has exited already
		<-s.exited
	}
	for _, other := range s.beside {
		other.stop()
	}
}

func (s *server) logTail() []byte {
	log, _ := os.ReadFile(filepath.Join(s.dir, "server.log"))
	log = log[max(0, len(log)-1500):]
	for _, other := range s.beside {
		log = append(log, other.logTail()...)
	}
	return log
}

// usage is what a process has taken so far.
type usage struct {
	cpu    float64 // seconds
	system float64 // the kernel's share of cpu, to 10 ms
	rssKiB float64
}

func readUsage(pid int) (usage, error) {
	// This is clock_getcpuclockid(3). It counts nanoseconds, where the 10 ms ticks of
	// /proc would blur a short run.
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); err != nil {
		return usage{}, fmt.Errorf("CPU time of process %d: %w", pid, err)
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return usage{}, err
	}
	// f[0] is field 3 of proc(5): stime and rss are 15 and 24.
	f := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const ticksPerSecond = 100 // USER_HZ
	var system, pages float64
	_, err = fmt.Sscan(f[12]+" "+f[21], &system, &pages)
	return usage{float64(cpu.Nano()) / 1e9, system / ticksPerSecond, pages * float64(os.Getpagesize()) / 1024}, err
}

// Ports are taken in turn from below the range that the kernel chooses from. It could
// otherwise give one out again before the server that it was meant for has started.
const firstPort, portCount = 20000, 10000

var portsTried atomic.Int64

// freePorts returns different loopback ports that were free a moment ago.
func freePorts() (ports [6]int, err error) {
	found := 0
	for range portCount {
		port := firstPort + int(portsTried.Add(1)%portCount)
		var l net.Listener
		if l, err = net.Listen("tcp", loopback(port)); err != nil {
			continue
		}
		l.Close()
		ports[found] = port
		if found++; found == len(ports) {
			return ports, nil
		}
	}
	return ports, fmt.Errorf("too few free ports from %d on: %w", firstPort, err)
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
