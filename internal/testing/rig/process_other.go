//go:build !linux

package rig

import "syscall"

var childAttributes *syscall.SysProcAttr

func awaitStop(int) {}
