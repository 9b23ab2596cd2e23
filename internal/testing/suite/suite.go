// Package suite is the one switch for the tests that go test leaves out by default.
// JETBRIDGE_TESTS lists the suites to add, with commas between them, or says "all".
package suite

import (
	"flag"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Suite is a kind of test that is slow, or needs more than Go.
type Suite string

// The suites.
const (
	Long     Suite = "long"     // takes minutes or gigabytes
	Memory   Suite = "memory"   // measures the bridge's peak memory under load
	Manual   Suite = "manual"   // runs the manual's commands as printed, on the ports 8080 and 4222
	Faults   Suite = "faults"   // harms a cluster of NATS servers
	Postgres Suite = "postgres" // starts Postgres servers
	Releases Suite = "releases" // builds and runs older releases of nats-server
)

// On reports whether the suite was asked for.
func (s Suite) On() bool {
	asked := strings.Split(os.Getenv("JETBRIDGE_TESTS"), ",")
	return slices.Contains(asked, string(s)) || slices.Contains(asked, "all")
}

// Require skips the test unless the suite was asked for.
func (s Suite) Require(t testing.TB) {
	t.Helper()
	if !s.On() {
		t.Skipf("set JETBRIDGE_TESTS=%s to run it", s)
	}
}

// Parallel has up to n of a package's tests run at once, unless the command line says otherwise.
// Go's default is one for each core, which is too few for tests that mostly wait. Call it in TestMain.
func Parallel(n int) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(n, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
}
