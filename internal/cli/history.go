package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"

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
		if err := p.println(eventLine(event)); err != nil {
			return err
		}
	}
	if answer.Truncated {
		fmt.Fprintln(p.Stderr, "truncated: some messages in this range are no longer retained")
	}
	if answer.More && len(answer.Events) > 0 {
		flag, edge := "--before", answer.Events[0]
		if c.Since != "" {
			flag, edge = "--since", answer.Events[len(answer.Events)-1]
		}
		var event struct{ ID uint64 }
		if err := json.Unmarshal(edge, &event); err != nil {
			return err
		}
		fmt.Fprintln(p.Stderr, "for more, run it again with", flag, event.ID)
	}
	return nil
}

// historyAnswer is the answer of GET /history.
type historyAnswer struct {
	Events          []json.RawMessage
	More, Truncated bool
}

func (c *historyCmd) fetch(ctx context.Context) (answer historyAnswer, err error) {
	target, err := parseTarget(c.Target, subject.CheckPattern)
	if err != nil {
		return answer, err
	}
	query := url.Values{"limit": {strconv.Itoa(c.Limit)}, "before": {c.Before}, "since": {c.Since}}
	if !target.WholeTopic() {
		query.Set("subject", target.Subject)
	}
	status, body, err := get(ctx, c.URL, "history/"+target.Topic, query, c.Token)
	if err == nil {
		err = decodeResponse(status, body, &answer)
	}
	return answer, err
}
