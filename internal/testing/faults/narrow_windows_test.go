package faults

import "syscall"

// narrow does nothing, as Windows lets no program set a segment size.
func narrow(string, string, syscall.RawConn) error { return nil }
