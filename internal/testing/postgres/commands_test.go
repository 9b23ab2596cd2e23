//go:build linux

package postgres

import (
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func (a *app) slotNames() string {
	return a.text(`select string_agg(slot_name, ' ' order by slot_name) from pg_replication_slots where database = current_database()`)
}

func TestCheckConnectFindsAMissingMigrationAndAMisspeltColumn(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable, settingsOf(issuesTopic))
	wantExit(t, a.launch("check", "--connect"), 1, "ok    Postgres wal_level", "FAIL  Postgres migration", "jetbridge sql")
	a.migrate()
	wantExit(t, a.launch("check", "--connect"), 0, "ok    topic issues: follows the table public.issues")
	a.settings = strings.Replace(a.settings, "title", "titel", 1)
	wantExit(t, a.launch("check", "--connect"), 1, "FAIL  topic issues", "titel")
	if slots := a.slotNames(); slots != "" {
		t.Errorf("check left the slots %s", slots)
	}
}

func TestDevFollowsATableAndRemovesOnlyItsOwnSlot(t *testing.T) {
	t.Parallel()
	a, served := start(t, issuesTable+`insert into issues (id, tenant, title) values (1, 'acme', 'first');`, settingsOf(issuesTopic))
	served.Stop() // Its slot is now idle, as during a deploy.
	theirs := a.slotNames()

	// Under nohup, dev would inherit an ignored SIGHUP. A signal that is handled here is not inherited.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	for _, stop := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP} {
		address := rig.FreeAddress(t)
		dev := rig.At(t, "http://"+address)
		dev.Process = a.launch("dev", "--config", "jetbridge.yaml", "--listen", address, "--nats-listen", "0")
		dev.WaitReady()
		a.drain(dev)
		wantParts(t, dev.Get("/state/issues/acme").Body, `"complete":true`, `"title":"first"`)
		if slots := a.slotNames(); len(strings.Fields(slots)) != 2 {
			t.Errorf("while dev runs, the slots are %q", slots)
		}
		dev.Signal(stop)
		wantExit(t, dev.Process, 0)
		if slots := a.slotNames(); slots != theirs {
			t.Errorf("after %s the slots are %q, want only %q", stop, slots, theirs)
		}
	}

	a.exec(`update issues set title = 'second'`)
	served.Start()
	a.drain(served)
	wantParts(t, served.Get("/state/issues/acme").Body, `"complete":true`, `"title":"second"`)
}
