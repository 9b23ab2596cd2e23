//go:build unix

package rig

import "syscall"

const (
	sigStop, sigCont = syscall.SIGSTOP, syscall.SIGCONT
	programSuffix    = ""
)
