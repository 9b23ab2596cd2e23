// Package cli is jetbridge's command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/jetbridge/jetbridge/config"
)

// Process is what a command needs from the program that runs it.
type Process struct {
	// Name is the program's path, which the dev command prints in its example commands.
	Name string
	// Version, unless empty, overrides what the Go toolchain recorded.
	Version string
	// ClientJS is the browser client.
	ClientJS []byte

	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

type commands struct {
	Dev         devCmd         `cmd:"" help:"Run a bridge and NATS on this machine, with no set-up."`
	Serve       serveCmd       `cmd:"" help:"Run the bridge from its settings."`
	Check       checkCmd       `cmd:"" help:"Check the settings without starting."`
	SQL         sqlCmd         `cmd:"" name:"sql" help:"Print the Postgres migration."`
	Backfill    backfillCmd    `cmd:"" help:"Compare a table with its topic's state, and publish the differences."`
	Pub         pubCmd         `cmd:"" help:"Publish messages through NATS and print their ids."`
	Tail        tailCmd        `cmd:"" help:"Print a bridge's events as JSON Lines."`
	History     historyCmd     `cmd:"" help:"Print retained events, newest or from an id, as JSON Lines."`
	Explain     explainCmd     `cmd:"" help:"Say whether an identity got an event, and if not, why."`
	Connections connectionsCmd `cmd:"" help:"List connections, closes and refusals on every bridge."`
	Grants      grantsCmd      `cmd:"" help:"List an identity's stored grants and revocations."`
	Losses      lossesCmd      `cmd:"" help:"Say why a state is incomplete."`
	Token       tokenCmd       `cmd:"" help:"Mint a JWT for trials."`
	Health      healthCmd      `cmd:"" help:"Ask the running bridge whether it is ready."`
	Version     versionCmd     `cmd:"" help:"Print the version."`
}

// Run carries out the command in args. A command that serves or follows returns nil
// when ctx ends. An error is one line for the user.
func Run(ctx context.Context, args []string, p Process) error {
	printedHelp := false
	parser, err := kong.New(&commands{},
		kong.Name("jetbridge"),
		kong.Description("Bridges NATS JetStream to WebSockets. A subscriber gets every event, in order, or is told that it did not. To try it, run: jetbridge dev"),
		kong.Writers(p.Stdout, p.Stderr),
		kong.Exit(func(int) { printedHelp = true }), // kong would exit the process after --help.
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 100}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if err != nil {
		return err
	}
	switch {
	case len(args) == 0 || args[0] == "help":
		args = append(args[min(1, len(args)):], "--help")
	case args[0] == "--version":
		args = []string{"version"}
	}
	command, err := parser.Parse(args)
	switch {
	case printedHelp:
		return nil
	case err != nil:
		return usageError(err)
	}
	if err := command.Run(p); err != nil {
		return oneLine(err)
	}
	return nil
}

func usageError(err error) error {
	name := "jetbridge"
	if parse, ok := errors.AsType[*kong.ParseError](err); ok && parse.Context.Selected() != nil {
		name += " " + parse.Context.Selected().Name
	}
	return oneLine(fmt.Errorf("%w; see %s --help", err, name))
}

// oneLine replaces the line breaks that a library or a file name put in an error.
func oneLine(err error) error {
	return errors.New(strings.NewReplacer("\n", " ", "\r", " ").Replace(err.Error()))
}

func (p Process) logger(log config.Log) *slog.Logger {
	opts := &slog.HandlerOptions{Level: log.Level}
	if log.Format == "json" {
		return slog.New(slog.NewJSONHandler(p.Stderr, opts))
	}
	return slog.New(slog.NewTextHandler(p.Stderr, opts))
}

func (p Process) println(result any) error {
	_, err := fmt.Fprintln(p.Stdout, result)
	return err
}
