package rig

import "syscall"

// childAttributes end a process with the test binary, whose timeout runs no cleanups.
var childAttributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
