package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// connectTimeout applies unless the URL has connect_timeout.
	connectTimeout = 5 * time.Second
	// queryTimeout limits the queries that should be quick.
	queryTimeout = 10 * time.Second
	closeTimeout = time.Second
)

// The codes of the errors that the relay tells apart.
const (
	codeNoPrivilege = "42501"
	codeNoTable     = "42P01"
	codeNoFunction  = "42883"
	codeNoObject    = "42704"
	codeDuplicate   = "42710"
	codeNoSchema    = "3F000"
	codeNoDatabase  = "3D000"
	codeInUse       = "55006"
	codeLockTimeout = "55P03"
	codeNoFreeSlot  = "53400"
)

// sessionSettings override the defaults of the role and the database.
var sessionSettings = map[string]string{
	// A value's text must mean the same in the log, in a load and in an event.
	"timezone": "UTC", "datestyle": "ISO, MDY", "intervalstyle": "postgres", "extra_float_digits": "1", "bytea_output": "hex",
	// A serializable reader could abort the app's transactions.
	"default_transaction_isolation": "read committed",
	// A load fails rather than leave out the rows that a policy hides.
	"row_security": "off",
	// The relay's own commits must be on disk, but need not wait for a standby.
	"synchronous_commit": "local",
	"plan_cache_mode":    "force_generic_plan",
	"jit":                "off",
}

// The driver does not know these parameters of libpq, and would pass them to the server, which
// refuses them. The ignored ones change nothing that matters; Go turns TCP keepalives on by itself.
var (
	ignoredParameters = []string{
		"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "gssencmode", "gsslib", "gssdelegation",
		"sslcompression", "fallback_application_name", "replication",
	}
	refusedParameters = []string{
		"hostaddr", "sslcrl", "sslcrldir", "sslcertmode", "requiressl", "requirepeer", "require_auth", "load_balance_hosts",
		"ssl_min_protocol_version", "ssl_max_protocol_version", "sslkeylogfile",
	}
)

// Database is a parsed address of a database.
type Database struct{ config *pgxpool.Config }

// ParseURL reads a postgres:// URL or libpq's key=value form. It reaches no server.
func ParseURL(url string) (Database, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The error quotes the URL, in which the library cannot always find the password.
		if parse, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parse.ConnString = "..."
		}
		return Database{}, fmt.Errorf("postgres.url: %w", err)
	}
	conn := cfg.ConnConfig
	params := conn.RuntimeParams
	if params["gssencmode"] == "require" {
		return Database{}, errors.New("postgres.url: gssencmode=require is not supported; encrypt with sslmode instead")
	}
	for _, name := range refusedParameters {
		if _, given := params[name]; given {
			return Database{}, fmt.Errorf("postgres.url: the parameter %s is not supported; remove it", name)
		}
	}
	maps.DeleteFunc(params, func(name, _ string) bool {
		_, overridden := sessionSettings[strings.ToLower(name)]
		return overridden || slices.Contains(ignoredParameters, name)
	})
	maps.Copy(params, sessionSettings)
	params["client_encoding"] = "UTF8"
	params["application_name"] = cmp.Or(params["application_name"], "jetbridge")
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	return Database{cfg}, nil
}

func (d Database) role() string { return pgx.Identifier{d.config.ConnConfig.User}.Sanitize() }

func (d Database) name() string {
	return cmp.Or(d.config.ConnConfig.Database, d.config.ConnConfig.User)
}

// pool is a set of ordinary connections.
type pool struct {
	*pgxpool.Pool
	Database
}

// open returns a pool that connects on first use.
func (d Database) open(conns int) (*pool, error) {
	cfg := d.config.Copy()
	cfg.MaxConns = int32(conns)
	// A query that waits for the app's migration gives up, and is tried again.
	cfg.ConnConfig.RuntimeParams["lock_timeout"] = "500ms"
	p, err := pgxpool.NewWithConfig(context.Background(), cfg)
	return &pool{p, d}, err
}

// close does not wait long for a server that is silent, as the process is ending.
func (p *pool) close() {
	closed := make(chan struct{})
	go func() {
		p.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}

// codeOf returns Postgres's code for an error, or nothing if Postgres did not give it.
func codeOf(err error) string {
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pg.Code
	}
	return ""
}

var errNoMigration = errors.New("the migration is missing or out of date")

// explain adds the fix to an error from a query of the schema jetbridge.
func (d Database) explain(err error) error {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return explainConnect(err)
	}
	switch codeOf(err) {
	case codeNoTable, codeNoSchema, codeNoFunction:
		return fmt.Errorf("%w; %s", errNoMigration, applyMigration)
	case codeNoPrivilege:
		return fmt.Errorf("%w; run: %s", err, d.grants())
	}
	return err
}

func (d Database) grants() string {
	return fmt.Sprintf("grant usage on schema jetbridge to %[1]s; grant all on all tables in schema jetbridge to %[1]s", d.role())
}
