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

func (p Process) version() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(p.Version, recorded, "(devel)")
}
