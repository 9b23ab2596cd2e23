//go:build !linux

package server

import "syscall"

func boundUnsent(string, string, syscall.RawConn) error { return nil }
