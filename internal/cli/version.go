package cli

import (
	"cmp"
	"runtime/debug"
)

type versionCmd struct{}

func (*versionCmd) Help() string {
	return `A release prints its tag, and a build from a checkout a version that ends in its commit.

Example:

	jetbridge version`
}

func (*versionCmd) Run(p Process) error { return p.println("jetbridge " + p.version()) }

func (p Process) version() string { return cmp.Or(p.Version, mainModule().Version, "(devel)") }

// mainModule is what the Go toolchain recorded of this program's origin.
func mainModule() debug.Module {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main
	}
	return debug.Module{}
}
