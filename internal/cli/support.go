package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/support"
)

// inspectFlags are shared by the commands that call /admin routes with the API key right "inspect".
type inspectFlags struct {
	URL  string `default:"http://127.0.0.1:8080" env:"JETBRIDGE_URL" help:"Any bridge's HTTP address, with its base_path."`
	Key  string `placeholder:"KEY" env:"JETBRIDGE_API_KEY" help:"An API key with the right inspect. dev needs none."`
	JSON bool   `name:"json" help:"Print the response as JSON."`
}

type pageFlags struct {
	Limit int    `default:"100" help:"The most entries to print, up to 1000."`
	After string `placeholder:"NEXT" help:"Print the next page."`
}

type connectionsCmd struct {
	Identity string `arg:"" optional:"" help:"Whose connections to list. The default is everyone's."`
	Topic    string `placeholder:"TOPIC[:SUBJECT]" help:"List only those that subscribe to this."`
	pageFlags
	inspectFlags
}

func (*connectionsCmd) Help() string {
	return `Lists the open connections on every bridge, and the latest closes and refusals.

Example:

	jetbridge connections ann --topic orders:42`
}

func (c *connectionsCmd) Run(ctx context.Context, p Process) error {
	query := c.query(c.Identity)
	if c.Topic != "" {
		target, err := parseTarget(c.Topic, subject.CheckPattern)
		if err != nil {
			return err
		}
		query.Set("topic", target.Topic)
		query.Set("subject", target.Subject)
	}
	return inspect(ctx, p, c.inspectFlags, "connections", query, func(page support.Page) string {
		hintAtNextPage(p, page.Next)
		return connectionTables(page)
	})
}

type grantsCmd struct {
	Identity string `arg:"" help:"Whose grants to list."`
	pageFlags
	inspectFlags
}

func (*grantsCmd) Help() string {
	return `Lists the stored grants and revocations. Grants that a token carries are not stored.

Example:

	jetbridge grants ann`
}

func (c *grantsCmd) Run(ctx context.Context, p Process) error {
	return inspect(ctx, p, c.inspectFlags, "grants", c.query(c.Identity), func(page support.Records) string {
		hintAtNextPage(p, page.Next)
		return recordTable(page)
	})
}

type explainCmd struct {
	Identity string `arg:"" help:"Who should have got the event."`
	Topic    string `arg:"" help:"The event's topic."`
	ID       string `arg:"" help:"The event's id."`
	Epoch    string `help:"The epoch of the id, if the stream may have been replaced since."`
	inspectFlags
}

func (*explainCmd) Help() string {
	return `Prints a verdict, its grounds and what to do, and then the identity's connections. It exits 0 for every verdict.

Example:

	jetbridge explain ann orders 881`
}

func (c *explainCmd) Run(ctx context.Context, p Process) error {
	query := url.Values{"identity": {c.Identity}, "topic": {c.Topic}, "id": {c.ID}, "epoch": {c.Epoch}}
	return inspect(ctx, p, c.inspectFlags, "explain", query, func(e support.Explanation) string {
		return printable(e.Verdict+": "+e.Detail) + "\n\n" + printable(e.Advice) + "\n" + printable(e.Manual) + "\n\n" + connectionTables(e.Page)
	})
}

func (f pageFlags) query(identity string) url.Values {
	return url.Values{"identity": {identity}, "limit": {strconv.Itoa(f.Limit)}, "after": {f.After}}
}

func hintAtNextPage(p Process, next string) {
	if next != "" {
		fmt.Fprintln(p.Stderr, "for more, run it again with --after="+printable(next))
	}
}

// inspect calls a route below /admin, and prints its response as JSON or as format gives it.
func inspect[T any](ctx context.Context, p Process, flags inspectFlags, route string, query url.Values, format func(T) string) error {
	status, body, err := get(ctx, flags.URL, "admin/"+route, query, flags.Key)
	if err != nil {
		return err
	}
	if status == http.StatusUnauthorized && flags.Key == "" {
		return errors.New("the bridge needs an API key with the right inspect; set JETBRIDGE_API_KEY")
	}
	var response T
	if err := decodeResponse(status, body, &response); err != nil {
		return err
	}
	if flags.JSON {
		var compact bytes.Buffer
		_ = json.Compact(&compact, body) // It has just been decoded.
		return p.println(printable(compact.String()))
	}
	_, err = io.WriteString(p.Stdout, format(response))
	return err
}
