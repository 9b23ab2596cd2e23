// Jetbridge bridges NATS JetStream to browser WebSockets. Run it with --help for
// its commands.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/cli"
)

// version is set by the linker in a release or an image.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	err := cli.Run(ctx, os.Args[1:], cli.Process{
		Name: os.Args[0], Version: version, ClientJS: client.Script(),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, "jetbridge:", err)
		os.Exit(1)
	}
}
