package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/doctor"
	"github.com/jetbridge/jetbridge/sidecar"
)

type checkCmd struct {
	settingsFlag
	Connect bool `help:"Also try NATS and its permissions, Postgres and the tables, the key set and the callback."`
}

func (*checkCmd) Help() string {
	return `Refuses the settings, schemas and key files that serve would refuse. It changes nothing, and without --connect it reaches no server.

Example:

	jetbridge check --config jetbridge.yaml --connect`
}

func (c *checkCmd) Run(ctx context.Context, p Process) error {
	cfg, err := c.loadForServing()
	if err != nil {
		return err
	}
	if err := sidecar.Check(cfg); err != nil {
		return fmt.Errorf("%s: %w", c.source(), err)
	}
	for _, warning := range cfg.Warnings {
		fmt.Fprintln(p.Stderr, "warning:", warning)
	}
	var topics []string
	for _, t := range cfg.Topics {
		topics = append(topics, fmt.Sprintf("%s (%s)", t.Name, t.Reach))
	}
	if !c.Connect {
		return p.println("ok: " + strings.Join(topics, ", "))
	}
	return checkServers(ctx, cfg, p, doctor.Finding{Outcome: doctor.OK, Name: "settings", Detail: strings.Join(topics, ", ")})
}

// checkServers prints a line for each finding, beginning with the one about the settings.
func checkServers(ctx context.Context, cfg *config.Config, p Process, settings doctor.Finding) error {
	checks, failures := 0, 0
	report := func(f doctor.Finding) {
		if checks++; f.Outcome == doctor.Failure {
			failures++
		}
		// A detail may quote what a server said.
		fmt.Fprintf(p.Stdout, "%-4s  %s\n", f.Outcome, printable(f.Name+": "+f.Detail))
	}
	report(settings)
	if err := sidecar.CheckServers(ctx, cfg, report); err != nil || failures == 0 {
		return err
	}
	return fmt.Errorf("%d of %d checks failed", failures, checks)
}
