//go:build linux

package e2e

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/pgtest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestAsPrintedInThePostgresGuide(t *testing.T) {
	psql, err := pgtest.Program("psql")
	if err != nil {
		t.Skip(err)
	}
	r := newReader(t, "docs/postgres.md")
	r.install()
	server, err := pgtest.New(rig.FreeAddress(t), rig.Spawn, "fsync=off")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	if err := errors.Join(server.Start(), server.Exec("postgres", "create role ann login superuser")); err != nil {
		t.Fatal(err)
	}
	host, port, _ := net.SplitHostPort(server.Address)
	t.Setenv("PGHOST", host)
	t.Setenv("PGPORT", port)
	t.Setenv("PGUSER", "ann")
	t.Setenv("PATH", filepath.Dir(psql)+":"+os.Getenv("PATH"))

	r.run(r.next("psql"), "ALTER SYSTEM")
	server.Stop()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	r.run(r.next("createdb"))
	r.run(r.next("psql"), "CREATE TABLE")
	r.run(r.next("psql"), "INSERT 0 1")
	r.save("jetbridge.yaml", r.next("postgres:"))
	r.run(r.next("jetbridge sql"), "DO")
	r.start(r.next("jetbridge serve"), "msg=ready", "loaded a table")
	r.run(r.next("psql"), "UPDATE 1")
	updated, _, _ := strings.Cut(manual.Block(t, "docs/postgres.md", "txid"), "731")
	r.start(r.next("jetbridge tail"), `"status":"open"`, updated).ctrlC()
	r.run("curl http://127.0.0.1:8080/state/issues/acme", `"complete":true`, updated)

	r.save("readers.yaml", r.next("auth:"))
	r.run("jetbridge check --config readers.yaml")

	// The settings lack the topics of these messages, so both are parked.
	r.save("publish.sql", manual.Block(t, "docs/postgres.md", "select jetbridge.publish"))
	r.save("parked.sql", manual.Block(t, "docs/postgres.md", "from jetbridge.parked"))
	r.run("psql -v ON_ERROR_STOP=1 app -f publish.sql")
	r.run("until psql app -f parked.sql | grep -q '2 rows'; do sleep 0.1; done; psql app -f parked.sql", "room.7", "inbox")
}
