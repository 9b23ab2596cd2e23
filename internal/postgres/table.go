package postgres

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5"
)

// retryValidationAfter is how long a failed validation is remembered while the table is unchanged. It expires because a SQL GRANT may fix it without changing the table.
const retryValidationAfter = 15 * time.Second

var errUserFunction = errors.New("table.where may use only the functions of Postgres and its extensions")

//go:embed table.sql
var tableSQL string

// table is what Postgres's catalog says of a topic's table at one moment. It is immutable. table.sql fills its exported fields.
type table struct {
	OID  uint32
	Name string
	// Qualified is the name with its schema, as SQL.
	Qualified string
	// Publication identifies the table's membership of the publication jetbridge. It is empty if the log would lack some changes.
	Publication string
	// Deferrable is said of the primary key. RowSecurity is true if policies apply to the bridge's role.
	Partitioned, Deferrable, RowSecurity bool
	// Leaves hold the rows: the table itself, or its partitions.
	Leaves  []leaf
	Columns []*column

	// problem, unless nil, is why nothing can be published.
	problem error
	shape   shape
	key     []*column
	// inputs are the columns whose text is needed to make an event. computed are the needed generated columns that the log lacks, which are made from inputs.
	inputs, computed []*column
	renderer         renderer
	inspectedAt      time.Time
}

// leaf is a relation that holds rows: a table with no partitions, or one partition.
type leaf struct {
	OID uint32
	// Name has the schema, and is SQL.
	Name string
	// Link changes when the partition is attached again or rewritten, as it is after a time of being unlogged.
	Link string
	// Logged is false for an unlogged or foreign table. LogsOldRows is true if its replica identity is full.
	Logged, LogsOldRows bool
	// Rows is an estimate.
	Rows int64
}

type column struct {
	Name string
	// RawName is in the database's encoding, as the log has it.
	RawName []byte
	TypeOID uint32
	// Type and Collation are SQL.
	Type, Collation string
	// Kind is a built-in type's name, "array", "enum", "composite", or else empty. Element is the kind of an array's elements.
	Kind, Element string
	// Labels are those of an enum, or of an array's enum. Dimensions is as declared for an array.
	Labels     []string
	Dimensions int
	// Readable is true if the bridge's role may select the column.
	NotNull, Readable bool
	// Expression is set for a generated column that the log does not have.
	Expression string
	// KeyPlace counts from 1 in the primary key, and is 0 outside it. Operators is the schema of the operators that order it there.
	KeyPlace  int
	Operators string
	// Version changes when the column or its type is altered.
	Version string
}

// shape is a fingerprint of what can change a table's events without a change in the log. It is stored in the slot's record.
type shape struct {
	// Digest covers the settings, the columns and the publication.
	Digest string `json:"digest"`
	// Leaves has the link of each leaf.
	Leaves map[uint32]string `json:"leaves,omitempty"`
}

// brokenShape is that of every table with a problem.
var brokenShape = shape{Digest: "broken"}

// inspector reads tables from Postgres's catalog, and tries the SQL of each new shape once. It is safe for concurrent use.
type inspector struct {
	db        *pool
	validated sync.Map // from a topic's name to a *table
}

// inspect returns an error only if Postgres gave no answer about the table.
func (in *inspector) inspect(ctx context.Context, topic *Topic) (*table, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	t := &table{}
	err := in.db.QueryRow(ctx, tableSQL, topic.Table.Name).Scan(t)
	if t.shape, t.inspectedAt = brokenShape, time.Now(); errors.Is(err, pgx.ErrNoRows) {
		t.problem = fmt.Errorf("there is no table %s; create it or change table.name, and %s", topic.Table.Name, applyMigration)
		return t, nil
	} else if err != nil {
		return nil, in.db.explain(err)
	}
	if t.problem = t.resolve(topic.Table); t.problem != nil {
		return t, nil
	}
	t.shape, t.renderer = t.shapeFor(topic), t.newRenderer(topic.Table)

	known, _ := in.validated.Load(topic.Name)
	if last, ok := known.(*table); ok && last.shape.Digest == t.shape.Digest && (last.problem == nil || time.Since(last.inspectedAt) < retryValidationAfter) {
		t.problem = last.problem
	} else if err := t.validate(ctx, in.db, topic.Table); isTransient(err) && !errors.Is(err, errUserFunction) {
		return nil, err // errUserFunction only looks transient, as it has no code of Postgres.
	} else {
		t.problem = err
		validated := *t
		in.validated.Store(topic.Name, &validated)
	}
	if t.problem != nil {
		t.shape = brokenShape
	}
	return t, nil
}

func (t *table) column(name string) *column {
	if i := slices.IndexFunc(t.Columns, func(c *column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i]
	}
	return nil
}

// resolve finds the columns that the settings need, or the reason why the table cannot be followed.
func (t *table) resolve(settings *Table) error {
	for _, name := range settings.named() {
		if t.column(name) == nil {
			return fmt.Errorf("the table %s has no column %s; change the topic's table settings", settings.Name, name)
		}
	}
	t.key = slices.DeleteFunc(slices.Clone(t.Columns), func(c *column) bool { return c.KeyPlace == 0 })
	slices.SortFunc(t.key, func(a, b *column) int { return cmp.Compare(a.KeyPlace, b.KeyPlace) })
	for _, l := range t.Leaves {
		if !t.Partitioned && l.OID != t.OID {
			return fmt.Errorf("the table %s inherits from %s, and no primary key covers both; use partitions", l.Name, settings.Name)
		} else if !l.Logged {
			return fmt.Errorf("%s is unlogged or foreign, so the log lacks its changes; make it an ordinary table", l.Name)
		}
	}
	switch {
	case len(t.key) == 0:
		return fmt.Errorf("the table %s has no primary key; add one", settings.Name)
	case t.Deferrable:
		return fmt.Errorf("the primary key of the table %s is deferrable, so two rows may share a key for a while; make it immediate", settings.Name)
	case t.Publication == "":
		return fmt.Errorf("the publication jetbridge does not cover the table %s; %s", settings.Name, applyMigration)
	}

	needed := func(c *column) bool {
		return c.KeyPlace > 0 || slices.Contains(settings.named(), c.Name) || mentions(settings.Where, c.Name)
	}
	for _, c := range t.Columns {
		if c.Expression != "" && needed(c) {
			t.computed = append(t.computed, c)
		}
	}
	for _, c := range t.Columns {
		if c.Expression == "" && (needed(c) || slices.ContainsFunc(t.computed, func(g *column) bool { return mentions(g.Expression, c.Name) })) {
			t.inputs = append(t.inputs, c)
		}
	}
	return nil
}

// mentions reports whether SQL may refer to a column. A false positive only costs a little work.
func mentions(sql, name string) bool {
	if strings.Contains(sql, pgx.Identifier{name}.Sanitize()) {
		return true
	}
	words := strings.FieldsFunc(sql, func(r rune) bool {
		return r <= unicode.MaxASCII && r != '_' && r != '$' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, name) })
}

func (t *table) shapeFor(topic *Topic) shape {
	digest, s := sha256.New(), topic.Table
	fmt.Fprintf(digest, "%d %q %q %q %q %q %q %t %t", t.OID, t.Name, t.Publication, s.Subject, s.Readers, s.Columns, s.Where, topic.OwnedBySubject, topic.KeepsState)
	for _, c := range slices.Concat(t.inputs, t.computed) {
		fmt.Fprintf(digest, " %q %d %q %d", c.Name, c.TypeOID, c.Version, c.KeyPlace)
	}
	leaves := map[uint32]string{}
	for _, l := range t.Leaves {
		leaves[l.OID] = l.Link
	}
	return shape{hex.EncodeToString(digest.Sum(nil)[:16]), leaves}
}

// validate has Postgres plan the SQL that makes events, and check that the filter depends on the row alone.
func (t *table) validate(ctx context.Context, db *pool, settings *Table) error {
	if _, err := t.renderer.query(ctx, db, 0, nil); err != nil {
		return fmt.Errorf("the rows of the table %s cannot be read with the topic's table settings: %w", settings.Name, err)
	}
	if settings.Where == "" {
		return nil
	}
	tx, err := db.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // The connection is closed if this fails.
	var columns []string
	for _, c := range slices.Concat(t.inputs, t.computed) {
		columns = append(columns, quote(c.Name)+" "+c.Type)
	}
	if _, err = tx.Exec(ctx, fmt.Sprintf("create temp table %s (%s)", quote(t.Name), strings.Join(columns, ", "))); err != nil {
		return fmt.Errorf("cannot check table.where: %w; run: grant temporary on database %s to %s", err, quote(db.name()), db.role())
	}
	// Postgres requires the condition of a partial index to depend on the row alone, so creating one tests the filter.
	if _, err = tx.Exec(ctx, fmt.Sprintf("create index on pg_temp.%s ((1)) where (%s\n)", quote(t.Name), settings.Where)); err != nil {
		return fmt.Errorf("table.where must depend on the row alone, with no subquery and nothing like now(): %w", err)
	}
	var userFunction *string
	err = tx.QueryRow(ctx, `
		select min(pg_describe_object(refclassid, refobjid, 0)) from pg_depend d join pg_class i on d.classid = i.tableoid and d.objid = i.oid
		where i.relnamespace = pg_my_temp_schema() and refclassid in ('pg_proc'::regclass, 'pg_operator'::regclass)
			and not exists (select from pg_depend e where e.classid = d.refclassid and e.objid = d.refobjid and e.deptype = 'e')`).Scan(&userFunction)
	if err == nil && userFunction != nil {
		return fmt.Errorf("%w: the %s could be redefined unnoticed; write out its expression", errUserFunction, *userFunction)
	}
	return err
}

// unreadable returns why the role cannot load the table, if it cannot.
func (t *table) unreadable(role string) error {
	if slices.ContainsFunc(slices.Concat(t.inputs, t.key), func(c *column) bool { return !c.Readable }) {
		return fmt.Errorf("the role %s may not read the table; run: grant select on %s to %[1]s, and grant it usage on the table's schema", role, t.Qualified)
	}
	if t.RowSecurity {
		return fmt.Errorf("row-level security hides rows of %s from the role %s; run: alter role %[2]s bypassrls", t.Qualified, role)
	}
	return nil
}

// source is the table in a from clause.
func (t *table) source() string {
	if t.Partitioned {
		return t.Qualified
	}
	return "only " + t.Qualified
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }
