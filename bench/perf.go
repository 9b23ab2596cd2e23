//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// startPerf samples a process's stacks, the kernel's part too, until stop is called.
func startPerf(pid int, file string) (stop func() error, err error) {
	var log bytes.Buffer
	cmd := exec.Command("perf", "record", "-g", "-p", strconv.Itoa(pid), "-o", file)
	cmd.Stderr = &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	time.Sleep(time.Second) // perf does not say when it has attached
	return func() error {
		_ = cmd.Process.Signal(os.Interrupt) // fails only if it has exited already
		// Having written its file, perf ends by the signal that stopped it.
		if wait(cmd).ExitCode() > 0 {
			return fmt.Errorf("perf record: %s", bytes.TrimSpace(log.Bytes()))
		}
		return nil
	}, nil
}
