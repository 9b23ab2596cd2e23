// Package doctor is "jetbridge check --connect". It tries each server that the settings name, and changes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/internal/access/auth"
	"github.com/jetbridge/jetbridge/internal/postgres"
)

// Outcome says whether something works.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Warning Outcome = "warn" // the bridge runs, with less than it could do
	Failure Outcome = "FAIL"
)

// Finding is the result of one check.
type Finding struct {
	Outcome Outcome
	// Name says what was tried.
	Name string
	// Detail says what was found. Unless all is well, it gives the fix.
	Detail string
}

// Report receives each finding as soon as it is known.
type Report func(Finding)

// Result reports err as a failure, or else that all is well.
func (report Report) Result(name, detail string, err error) {
	if err != nil {
		report(Finding{Failure, name, err.Error()})
		return
	}
	report(Finding{OK, name, detail})
}

// Postgres tries the database and the topics' tables. relay is nil without postgres.url.
func Postgres(ctx context.Context, topics []config.Topic, relay *postgres.Relay, report Report) {
	if relay != nil {
		for _, f := range relay.Check(ctx) {
			report.Result(f.Name, f.Detail, f.Err)
		}
	} else if slices.ContainsFunc(topics, func(t config.Topic) bool { return t.Table != nil }) {
		report(Finding{Warning, "Postgres", "a topic has a table, but this bridge will not follow it; set postgres.url, unless another bridge has it"})
	}
}

// Login tries the identity provider's key set and the app's callback, if the settings have them.
func Login(ctx context.Context, cfg config.Auth, gate *auth.Gate, report Report) {
	defer gate.Close()
	if cfg.JWT.JWKSURL != "" {
		usable, unusable, err := gate.TryKeySet(ctx)
		report.Result("key set", fmt.Sprint("keys for signatures: ", usable), err)
		if len(unusable) > 0 {
			report(Finding{Warning, "key set", "tokens signed with these keys are refused, so the provider must sign with another: " + strings.Join(unusable, "; ")})
		}
	}
	if cfg.Callback.URL != "" {
		status, err := gate.TryCallback(ctx)
		report.Result("callback", fmt.Sprintf("answers %d to a visitor with no session", status), err)
	}
}
