package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// maxQueryBytes limits the tuples of one query, which the driver and the server each copy several times.
const maxQueryBytes = 1 << 20

// tuple has one row's text for each column of table.inputs, in the database's encoding. Null is nil.
type tuple [][]byte

func (t tuple) size() (n int) {
	for _, text := range t {
		n += len(text)
	}
	return n
}

// rendered is what Postgres has made of a tuple. matches says whether the row passes table.where.
type rendered struct {
	key string
	// subject holds the values of the subject's columns, or the readers. A null is empty.
	subject []string
	// audience is nil except for a call of jetbridge.publish that gave one.
	audience []string
	// value is JSON, with Postgres's spaces.
	value   []byte
	matches bool
	// err, unless nil, is why there is no value.
	err error
}

// renderer sends tuples back to Postgres, which alone knows the JSON of every type, and
// can evaluate a filter and generated columns.
type renderer struct {
	inputCount int
	// queries[0] renders a row in full. If it fails on a row, the others are tried in turn. Each asks
	// for less, so that at least the row's key and subject are found and its loss can be declared.
	queries []string
}

// errUnrenderable says that not even a row's key could be read, or that the table has changed under the query.
var errUnrenderable = errors.New("a row cannot be read")

// render returns one result for each tuple.
func (r renderer) render(ctx context.Context, db *pool, tuples []tuple) ([]rendered, error) {
	if len(tuples) == 0 {
		return nil, nil
	}
	size := 0
	for _, t := range tuples {
		size += t.size()
	}
	if len(tuples) > 1 && size > maxQueryBytes {
		return r.renderHalves(ctx, db, tuples)
	}
	rows, err := r.query(ctx, db, 0, tuples)
	switch {
	case err == nil || isTransient(err):
		return rows, err
	case strings.HasPrefix(codeOf(err), "42"): // The fault is in the query, not in a row.
		return nil, fmt.Errorf("%w: %w", errUnrenderable, err)
	case len(tuples) > 1:
		return r.renderHalves(ctx, db, tuples)
	}
	for level := 1; level < len(r.queries); level++ {
		if rows, fallbackErr := r.query(ctx, db, level, tuples); fallbackErr == nil {
			rows[0].err = err
			return rows, nil
		} else if isTransient(fallbackErr) {
			return nil, fallbackErr
		}
	}
	return nil, fmt.Errorf("%w: %w", errUnrenderable, err)
}

func (r renderer) renderHalves(ctx context.Context, db *pool, tuples []tuple) ([]rendered, error) {
	first, err := r.render(ctx, db, tuples[:len(tuples)/2])
	if err != nil {
		return nil, err
	}
	second, err := r.render(ctx, db, tuples[len(tuples)/2:])
	return append(first, second...), err
}

func (r renderer) query(ctx context.Context, db *pool, level int, tuples []tuple) ([]rendered, error) {
	args := make([]any, r.inputCount)
	for i := range args {
		texts := make([][]byte, len(tuples))
		for n, t := range tuples {
			texts[n] = t[i]
		}
		args[i] = texts
	}
	rows, _ := db.Query(ctx, r.queries[level], args...) // The rows have the error too.
	return pgx.AppendRows(make([]rendered, 0, len(tuples)), rows, func(row pgx.CollectableRow) (out rendered, err error) {
		err = row.Scan(&out.key, &out.subject, &out.audience, &out.value, &out.matches)
		return out, err
	})
}

// isTransient reports whether an error came from the connection or the server's state, and not from a query or its data.
func isTransient(err error) bool {
	code := codeOf(err)
	// The classes are: connection, transaction state, authorization, database name, rollback,
	// resources, object state (such as a lock), operator intervention and system error.
	return err != nil && (code == "" || slices.Contains([]string{"08", "25", "28", "3D", "40", "53", "55", "57", "58"}, code[:2]))
}

// parse is the SQL that gives bytes their column's type.
func (c *column) parse(bytes string) string {
	return c.typed("convert_from(" + bytes + ", 'SQL_ASCII')") // From SQL_ASCII, nothing is converted.
}

func (c *column) typed(sql string) string {
	if c.Collation != "" {
		return fmt.Sprintf("(%s)::%s collate %s", sql, c.Type, c.Collation)
	}
	return fmt.Sprintf("(%s)::%s", sql, c.Type)
}

// selectFromTuples is the SQL that evaluates a select list for each tuple, with the columns under their own names.
func selectFromTuples(list, alias string, inputs, computed []*column) string {
	const place = `"jetbridge.place"`
	var arrays, names, typed, generated []string
	for i, c := range inputs {
		name := fmt.Sprint("c", i)
		arrays, names = append(arrays, fmt.Sprintf("unnest($%d::bytea[])", i+1)), append(names, name)
		typed = append(typed, c.parse("u."+name)+" as "+quote(c.Name))
	}
	for _, c := range computed {
		generated = append(generated, ", "+c.typed(c.Expression)+" as "+quote(c.Name))
	}
	return fmt.Sprintf("select %s from (select *%s from (select u.n as %s, %s from rows from (%s) with ordinality u (%s, n)) t) %s order by %[3]s",
		list, strings.Join(generated, ""), place, strings.Join(typed, ", "), strings.Join(arrays, ", "), strings.Join(names, ", "), quote(alias))
}

// escaped is the SQL that writes a text's bytes above ASCII as escapes, so that Postgres can send it whatever the database's encoding.
func escaped(sql string) string { return "encode(convert_to(" + sql + ", 'SQL_ASCII'), 'escape')" }

func escapedArray(sql string) string {
	return "array(select " + escaped("e") + " from unnest(" + sql + ") e)"
}

func (t *table) newRenderer(settings *Table) renderer {
	key := quote(t.key[0].Name) + "::text"
	if len(t.key) > 1 {
		key = "'[' || " + joinEach(t.key, " || ',' || ", func(c *column) string { return "to_jsonb(" + quote(c.Name) + ")::text" }) + " || ']'"
	}
	subject := "array[" + joinEach(settings.Subject, ", ", func(name string) string { return quote(name) + `::text collate "C"` }) + "]::text[]"
	if len(settings.Readers) > 0 {
		subject = joinEach(settings.Readers, " || ", func(name string) string { return t.column(name).identities() })
	}
	subject = "array_replace(" + subject + ", null, '')"
	// A function takes at most 100 arguments.
	value := joinEach(slices.Collect(slices.Chunk(settings.Columns, 50)), " || ", func(names []string) string {
		return "jsonb_build_object(" + joinEach(names, ", ", func(name string) string { return literal(name) + ", " + quote(name) }) + ")"
	})
	matches := "true"
	if settings.Where != "" {
		matches = "coalesce((" + settings.Where + "\n), false)" // The newline ends any SQL comment.
	}
	query := func(key, subject, value, matches string) string {
		return selectFromTuples(fmt.Sprintf("coalesce(%s, ''), %s, null::text[], (%s)::text, %s", key, subject, value, matches), t.Name, t.inputs, t.computed)
	}
	return renderer{len(t.inputs), []string{
		query(key, subject, "case when "+matches+" then "+value+" end", matches),
		query(key, subject, "null", matches),
		query(key, subject, "null", "true"),
		query(escaped(key), subject, "null", "true"),
		query(escaped(key), escapedArray(subject), "null", "true"),
	}}
}

// identities is the SQL for the readers that a column names, as an array of text.
func (c *column) identities() string {
	switch name := quote(c.Name); c.Kind {
	case "array":
		return `array(select e::text collate "C" from unnest(` + name + `) e)`
	case "json", "jsonb":
		return `array(select e #>> '{}' collate "C" from jsonb_path_query(` + name + `::jsonb, '$[*]') e)`
	default:
		return `array[` + name + `::text collate "C"]`
	}
}

func literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, "'", "''").Replace(text) + "'"
}

func joinEach[T any](items []T, separator string, sql func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = sql(item)
	}
	return strings.Join(parts, separator)
}
