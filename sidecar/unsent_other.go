//go:build !linux

package sidecar

import "syscall"

func boundUnsent(string, string, syscall.RawConn) error { return nil }
