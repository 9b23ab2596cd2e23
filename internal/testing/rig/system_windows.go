package rig

import "os"

// These are never sent, as [Process.Signal] skips the test.
var sigStop, sigCont os.Signal

const programSuffix = ".exe"
