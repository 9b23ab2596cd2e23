package cli

import (
	"cmp"
	"runtime/debug"
)

// unreleased is the Go toolchain's word for a build whose origin it did not record.
const unreleased = "(devel)"

type versionCmd struct{}

func (*versionCmd) Help() string {
	return `A release prints its tag, and a build from a checkout a version that ends in its commit.

Example:

	jetbridge version`
}

func (*versionCmd) Run(p Process) error { return p.println("jetbridge " + p.version()) }

func (p Process) version() string {
	_, recorded := builtFrom()
	return cmp.Or(p.Version, recorded)
}

func builtFrom() (module, version string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "", unreleased
	}
	return info.Main.Path, cmp.Or(info.Main.Version, unreleased)
}
