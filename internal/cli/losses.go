package cli

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

type lossesCmd struct {
	Target string `arg:"" placeholder:"TOPIC[:SUBJECT]" help:"The state to ask about."`
	inspectFlags
}

func (*lossesCmd) Help() string {
	return `Lists the changes that a state lacks, and says how to repair it. It exits 0 whether or not there are any.

Example:

	jetbridge losses orders:42`
}

func (c *lossesCmd) Run(ctx context.Context, p Process) error {
	target, err := parseTarget(c.Target, subject.CheckPattern)
	if err != nil {
		return err
	}
	query := url.Values{}
	if !target.WholeTopic() {
		query.Set("subject", target.Subject)
	}
	return inspect(ctx, p, c.inspectFlags, "state/"+target.Topic+"/losses", query, func(losses httpapi.Losses) string {
		return lossReport(target.Topic, losses)
	})
}

func lossReport(topic string, losses httpapi.Losses) (text string) {
	if losses.WholeTopic {
		text = fmt.Sprintf("Any subject of %[1]s may have missed changes. The relay loads a Postgres table by itself.\n"+
			"Otherwise, publish the entities again, and then POST /admin/state/%[1]s/complete.\n", topic)
		if losses.Total == 0 {
			return text
		}
		text += "\n"
	}
	if losses.Total == 0 {
		return "No loss is known.\n"
	}
	var rows [][]string
	for _, l := range losses.List {
		entity := "(the whole subject)"
		if l.Entity {
			entity = l.Type + "/" + l.Key
		}
		rows = append(rows, []string{strconv.FormatUint(l.ID, 10), l.Subject, entity, l.Reason})
	}
	text += table("", []string{"ID", "SUBJECT", "ENTITY", "REASON"}, rows)
	if more := losses.Total - len(rows); more > 0 {
		text += fmt.Sprintf("(%d more)\n", more)
	}
	return text + "\nWriting or deleting an entity ends its loss. A reset or a finished snapshot ends all those of its subject.\n"
}
