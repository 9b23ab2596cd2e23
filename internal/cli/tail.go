package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/subject"
)

type tailCmd struct {
	Targets []string `arg:"" name:"topic[:subject]" help:"What to follow, such as orders, orders:42 or, with wildcards, 'orders:eu.>'."`

	URL   string `default:"http://127.0.0.1:8080" env:"JETBRIDGE_URL" help:"The bridge's HTTP address, with its base_path."`
	Since string `placeholder:"ID" help:"Start after this id; 0 is the stream's start. The default is now."`
	Token string `placeholder:"JWT" env:"JETBRIDGE_TOKEN" help:"The caller's token."`
}

func (*tailCmd) Help() string {
	return `The events of one stream come merged in id order. It reconnects and resumes by itself. If events were lost it prints a line with "truncated":true and goes on.

Example:

	jetbridge tail orders:42 chat --since 0`
}

func (c *tailCmd) Run(ctx context.Context, p Process) error {
	bridge, errURL := connectClient(c.URL, c.Token, p.logger(config.Default().Log))
	since, errSince := cursorFlag("--since", c.Since)
	if err := cmp.Or(errURL, errSince); err != nil {
		return err
	}
	var targets []string
	for _, text := range c.Targets {
		target, err := parseTarget(text, subject.CheckPattern)
		if err != nil {
			return err
		}
		targets = append(targets, target.Target())
	}
	group, groupCtx := errgroup.WithContext(ctx)
	t := &tailer{bridge: bridge, since: since, out: log.New(p.Stdout, "", 0), follows: group}
	t.start(groupCtx, targets)
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// tailer prints the events of several streams, with a subscription for each.
type tailer struct {
	bridge      *client.Client
	since       client.Cursor
	out         *log.Logger     // keeps the lines of several streams whole
	follows     *errgroup.Group // runs one call of follow for each stream
	streamCount atomic.Int64    // how many have been started
}

func (t *tailer) start(ctx context.Context, targets []string) {
	t.streamCount.Add(1)
	t.follows.Go(func() error { return t.follow(ctx, targets) })
}

// follow prints the events of the targets that share the first target's stream. It sets aside each
// target that the bridge says is on another stream. Once the bridge has accepted the remaining
// targets, it starts another follow for those that it set aside.
func (t *tailer) follow(ctx context.Context, targets []string) error {
	var elsewhere []string
	var reached client.Cursor // empty until the bridge has accepted the targets
	save := func(cursor client.Cursor) error {
		if reached = cursor; elsewhere != nil {
			t.start(ctx, elsewhere)
			elsewhere = nil
		}
		return nil
	}
	for {
		err := t.print(ctx, client.Subscription{Targets: targets, Since: t.since, Save: save, FailFast: true})
		refusal, refused := errors.AsType[*client.Error](err)
		switch {
		case reached != "" && t.streamCount.Load() == 1: // One id cannot resume several streams.
			return fmt.Errorf("%w; go on with --since %d", explainClientError(err), reached.ID())
		case reached != "" || !refused || refusal.Stream == "": // Stream is set only for a target on another stream.
			return explainClientError(err)
		case t.since.ID() > 0:
			return fmt.Errorf("--since is an id of one stream, but %s is on another (%s); run tail once for each stream", refusal.Target, refusal.Stream)
		}
		targets = slices.DeleteFunc(targets, func(target string) bool { return target == refusal.Target })
		elsewhere = append(elsewhere, refusal.Target)
	}
}

// print prints events, and notices of losses, until the subscription or the output fails.
func (t *tailer) print(ctx context.Context, s client.Subscription) error {
	for e, err := range t.bridge.Subscribe(ctx, s) {
		if err == nil || errors.Is(err, client.ErrTruncated) {
			err = t.out.Output(0, eventLine(e.JSON))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
