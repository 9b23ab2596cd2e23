package rig

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes end a process with the test binary, whose timeout runs no cleanups.
var childAttributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

// awaitStop returns once every thread of a child has stopped, or the child has exited.
// On a busy machine, some threads go on serving for a while after SIGSTOP.
func awaitStop(pid int) {
	for errors.Is(unix.Waitid(unix.P_PID, pid, nil, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
}
