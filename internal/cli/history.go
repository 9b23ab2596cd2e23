package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/subject"
)

type historyCmd struct {
	Target string `arg:"" name:"topic[:subject]" help:"What to read, such as orders or orders:42."`

	Limit  int    `default:"100" help:"The most events to print, up to 1000."`
	Before string `placeholder:"ID" help:"Print the last events below this id. The default is the newest."`
	Since  string `placeholder:"ID" help:"Print the first events above this id instead."`
	URL    string `default:"http://127.0.0.1:8080" env:"JETBRIDGE_URL" help:"The bridge's HTTP address, with its base_path."`
	Token  string `placeholder:"JWT" env:"JETBRIDGE_TOKEN" help:"The caller's token."`
}

func (*historyCmd) Help() string {
	return `Prints retained events in id order, and exits. Standard error says if some were removed, and how to get more.

Example:

	jetbridge history orders:42 --limit 20`
}

func (c *historyCmd) Run(ctx context.Context, p Process) error {
	answer, err := c.fetch(ctx)
	if err != nil {
		return err
	}
	for _, event := range answer.Events {
		if err := p.println(eventLine(event.JSON)); err != nil {
			return err
		}
	}
	if answer.Truncated {
		fmt.Fprintln(p.Stderr, "truncated: some events in this range are missing")
	}
	if answer.More && len(answer.Events) > 0 {
		flag, edge := "--before", answer.Events[0]
		if c.Since != "" {
			flag, edge = "--since", answer.Events[len(answer.Events)-1]
		}
		fmt.Fprintln(p.Stderr, "for more, run it again with", flag, edge.ID)
	}
	return nil
}

func (c *historyCmd) fetch(ctx context.Context) (answer client.History, err error) {
	target, errTarget := parseTarget(c.Target, subject.CheckPattern)
	since, errSince := cursorFlag("--since", c.Since)
	before, errBefore := cursorFlag("--before", c.Before)
	bridge, errURL := connectClient(c.URL, c.Token, nil)
	if err := cmp.Or(errTarget, errSince, errBefore, errURL); err != nil {
		return answer, err
	}
	if c.Limit < 1 {
		return answer, errors.New("--limit must be a number from 1 to 1000")
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if answer, err = bridge.History(ctx, target.Target(), client.Range{Since: since, Before: before, Limit: c.Limit}); err != nil {
		return answer, explainClientError(err)
	}
	return answer, nil
}
