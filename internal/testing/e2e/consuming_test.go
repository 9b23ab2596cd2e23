//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/testing/suite"
)

const consumerKey = "the-key-of-the-consuming-service"

// consumer is a program of the guide, which reads from a bridge through a proxy.
type consumer struct {
	*rig.Process
	t      *testing.T
	bridge *rig.Bridge
	// cutAfter is how many bytes of each response get through. 0 is all.
	cutAfter atomic.Int64
	// printed is all that the program should have printed, less spaces.
	printed string
}

// eachConsumer runs a test on each program as printed, with the printed command's URL.
func eachConsumer(t *testing.T, test func(t *testing.T, c *consumer)) {
	t.Parallel()
	for name, printed := range map[string]struct{ source, command string }{
		"consume.py": {manual.Block(t, "docs/services.md", "def follow"), manual.Block(t, "docs/services.md", "python3 consume.py")},
		"consume.go": {manual.Block(t, "docs/services.md", "func save"), manual.Block(t, "docs/services.md", "go run consume.go")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := &consumer{t: t, bridge: rig.StartBridge(t, "", `
auth: {jwt: {secret: the-secret-of-the-consuming-guides-test}}
api_keys: [{name: service, key: `+consumerKey+`, may: [read]}]
topics: [{name: orders, reach: consented}, {name: other, reach: published}]
`)}
			command := strings.NewReplacer("'", "", "http://127.0.0.1:8080", c.proxy()).Replace(printed.command)
			c.Process = rig.NewProcess(t, strings.Fields(command)...)
			c.Env = []string{"JETBRIDGE_TOKEN=" + consumerKey}
			source := c.WriteFile(name, printed.source)
			if c.Args[0] == "go" { // Killing go run would leave its program running.
				c.Args = []string{filepath.Join(c.Dir, "consume"), c.Args[3]}
				build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", c.Args[0], source)
				build.Dir = rig.Root(t)
				if _, err := rig.Output(build); err != nil {
					t.Fatalf("the program does not compile: %v", err)
				}
			} else if _, err := exec.LookPath(c.Args[0]); err != nil {
				t.Skip(c.Args[0], " is not installed")
			}
			test(t, c)
		})
	}
}

// proxy answers 502 while the bridge is down, as a load balancer does.
func (c *consumer) proxy() string {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.bridge.Address})
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	forward.ModifyResponse = func(res *http.Response) error {
		if socket, ok := res.Body.(io.ReadWriteCloser); ok {
			// A socket's replay moves a whole write at a time, so only the first is cut.
			if n := c.cutAfter.Swap(0); n > 0 {
				res.Body = struct {
					io.Reader
					io.WriteCloser
				}{io.LimitReader(socket, n), socket}
			}
		} else if n := c.cutAfter.Load(); n > 0 {
			res.Body = struct {
				io.Reader
				io.Closer
			}{io.LimitReader(res.Body, n), res.Body}
		}
		return nil
	}
	server := httptest.NewServer(forward)
	c.t.Cleanup(server.Close)
	return server.URL
}

func (c *consumer) publish(value string) (line string) {
	message := rig.Insert("k", value)
	return fmt.Sprintln(c.bridge.Publish("orders.42", message), 42, message)
}

// expect waits until the program has printed these lines next, and nothing else.
func (c *consumer) expect(lines ...string) {
	c.t.Helper()
	c.printed += strings.ReplaceAll(strings.Join(lines, ""), " ", "")
	rig.Eventually(c.t, fmt.Sprintf("%.200q", lines), func() bool {
		running, got := c.Running(), strings.ReplaceAll(c.Output(), " ", "")
		if !running || !strings.HasPrefix(c.printed, got) {
			c.t.Fatalf("running: %v; the output ends %q, want %q", running, got[max(0, len(got)-300):], c.printed[max(0, len(c.printed)-300):])
		}
		return got == c.printed
	})
}

// stopAt kills the program once it has saved a cursor at the id.
func (c *consumer) stopAt(id uint64) {
	c.t.Helper()
	rig.Eventually(c.t, fmt.Sprint("the cursor ", id), func() bool {
		saved, _ := os.ReadFile(filepath.Join(c.Dir, "cursor"))
		return rig.CursorOf(string(saved)) == id
	})
	c.Kill()
}

func TestTheGuidesConsumersResume(t *testing.T) {
	eachConsumer(t, func(t *testing.T, c *consumer) {
		first := c.publish("1")
		c.Launch()
		c.expect(first)
		c.expect(c.publish(`"` + strings.Repeat("x", 400_000) + `"`))

		c.bridge.Kill()
		c.WaitLog("502")
		c.bridge.Start()
		c.expect(c.publish("3"))

		// Each response now has room for two events, and ends in the middle of the third.
		c.stopAt(3)
		c.cutAfter.Store(3000)
		var missed []string
		for range 5 {
			missed = append(missed, c.publish(`"`+strings.Repeat("x", 1000)+`"`))
		}
		c.Launch()
		c.expect(missed...)
	})
}

func TestTheGuidesConsumersAreToldOfALoss(t *testing.T) {
	eachConsumer(t, func(t *testing.T, c *consumer) {
		js := c.bridge.Producer().JS
		purge := func() {
			stream, err := js.Stream(t.Context(), "JETBRIDGE")
			if err != nil || stream.Purge(t.Context()) != nil {
				t.Fatal("the purge failed: ", err)
			}
		}
		c.Launch()
		c.expect(c.publish("1"))

		// A ping takes the cursor past another topic's event, whose removal is then no loss.
		c.stopAt(c.bridge.Publish("other", rig.Insert("k", "2")))
		purge()
		c.Launch()
		c.expect(c.publish("3"))

		c.stopAt(3)
		c.publish("4")
		purge()
		kept := c.publish("5")
		c.Launch()
		c.expect("missed events up to 5\n", kept)

		// A new stream has passed the cursor's id, so only the epoch shows the loss.
		c.stopAt(5)
		c.bridge.Stop()
		if err := os.RemoveAll(filepath.Join(c.bridge.Dir, "jetbridge-data")); err != nil {
			t.Fatal(err)
		}
		c.bridge.Start()
		c.bridge.Producer().PublishMany("other", rig.Insert("k", "0"), 6)
		c.Launch()
		c.expect("missed events up to 6\n")
		c.expect(c.publish("7"))
	})
}

func TestTheGuidesConsumersExitWhenRefused(t *testing.T) {
	eachConsumer(t, func(t *testing.T, c *consumer) {
		c.Env = nil
		c.Launch()
		if code := c.Wait(); code != 1 || !strings.Contains(c.Log(), "unauthorized") {
			t.Errorf("exit code %d after %q", code, c.Log())
		}
	})
}

func TestTheGuidesConsumersNoticeSilence(t *testing.T) {
	suite.Long.Require(t)
	eachConsumer(t, func(t *testing.T, c *consumer) {
		c.Launch()
		c.expect(c.publish("1"))
		c.bridge.Pause()
		c.WaitLog("reconnecting")
		c.bridge.Resume()
		c.expect(c.publish("2"))
	})
}
