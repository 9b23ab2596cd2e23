package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/wait"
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
	logger := p.logger(config.Default().Log)
	bridge, err := connectClient(c.URL, c.Token, logger)
	if err != nil {
		return err
	}
	since, err := cursorFlag("--since", c.Since)
	if err != nil {
		return err
	}
	streams, err := c.targetsByStream(ctx, bridge, since, logger)
	if err == nil {
		out := log.New(p.Stdout, "", 0) // It keeps the lines of several streams whole.
		group, ctx := errgroup.WithContext(ctx)
		for _, targets := range streams {
			group.Go(func() error {
				return follow(ctx, bridge, client.Subscription{Targets: targets, Since: since}, out, len(streams) == 1)
			})
		}
		err = group.Wait()
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// targetsByStream groups the targets, as one subscription serves one stream.
func (c *tailCmd) targetsByStream(ctx context.Context, bridge *client.Client, since client.Cursor, logger *slog.Logger) (map[string][]string, error) {
	var filters []subject.Filter
	for _, text := range c.Targets {
		f, err := parseTarget(text, subject.CheckPattern)
		if err != nil {
			return nil, err
		}
		filters = append(filters, f)
	}
	streams := map[string][]string{}
	for _, f := range filters {
		stream, err := streamOf(ctx, bridge, f.Topic, logger)
		if err != nil {
			return nil, explainClientError(err, f.Target())
		}
		streams[stream] = append(streams[stream], f.Target())
		if len(streams) > 1 && since.ID() > 0 {
			return nil, fmt.Errorf("--since is an id of one stream, but %s is on another (%s); run tail once for each stream", f.Target(), cmp.Or(stream, "the default one"))
		}
	}
	return streams, nil
}

// streamOf waits for a bridge that is not ready. An address where none answers is more likely wrong than down, so it is an error.
func streamOf(ctx context.Context, bridge *client.Client, topic string, logger *slog.Logger) (string, error) {
	for {
		head, err := bridge.Head(ctx, topic)
		if refusal, ok := errors.AsType[*client.Error](err); !ok || refusal.Code == "" || !refusal.Temporary() {
			return head.Stream, err
		}
		logger.Warn("reconnecting", "cause", err)
		if err := wait.Sleep(ctx, time.Second); err != nil {
			return "", err
		}
	}
}

// follow prints events and notices of losses until the subscription ends. If it is the only one, it then says how to resume.
func follow(ctx context.Context, bridge *client.Client, s client.Subscription, out *log.Logger, alone bool) error {
	var reached client.Cursor
	s.Save = func(cursor client.Cursor) error {
		reached = cursor
		return nil
	}
	for e, err := range bridge.Subscribe(ctx, s) {
		if err != nil && !errors.Is(err, client.ErrTruncated) {
			if err = explainClientError(err, s.Targets...); alone && reached != "" {
				err = fmt.Errorf("%w; go on with --since %d", err, reached.ID())
			}
			return err
		}
		if err := out.Output(0, eventLine(e.JSON)); err != nil {
			return err
		}
	}
	return nil
}
