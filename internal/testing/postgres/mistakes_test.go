//go:build linux

package postgres

import (
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestCheckConnectNamesWhatWasProbablyMeant(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic))
	a.migrate()
	for _, c := range []struct{ old, new, cause, choices string }{
		{"title", "ittle", "has no column ittle", "Its columns are id, tenant, title"},
		{"public.issues", "app.issues", "there is no table app.issues", "Did you mean public.issues?"},
		{"public.issues", "Issues", "there is no table Issues", "Did you mean public.issues?"},
		{"public.issues", "tickets", "there is no table tickets", "The database is " + a.name},
	} {
		a.settings = settingsOf(strings.Replace(issuesTopic, c.old, c.new, 1))
		wantExit(t, a.launch("check", "--connect"), 1, c.cause, c.choices)
	}
}

func TestAFailureToConnectIsOneLineWithItsCause(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic))
	server := "postgres://" + a.name + "@" + a.server.Address
	for _, c := range []struct{ url, want string }{
		{server + "/absent?sslmode=prefer", `database "absent" does not exist`},
		{"postgres://absent@" + a.server.Address + "/postgres?sslmode=prefer", `role "absent" does not exist`},
		{"postgres://ann@" + rig.FreeAddress(t) + "/app?sslmode=prefer", "connection refused"},
		{server + "/postgres?sslmode=require", "refused TLS"},
	} {
		a.url = c.url
		for _, args := range [][]string{{"check", "--connect"}, {"backfill", "issues"}} {
			p := a.launch(args...)
			wantExit(t, p, 1, c.want, "check postgres.url")
			said := p.Output() + p.Log()
			if strings.Count(said, c.want) != 1 || strings.Contains(said, `\u000a`) || strings.Contains(said, "TLS") != strings.Contains(c.want, "TLS") {
				t.Errorf("%s with %s says more than the cause: %s", args[0], c.url, said)
			}
		}
	}
}
