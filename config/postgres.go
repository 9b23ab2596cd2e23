package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jetbridge/jetbridge/internal/access/auth"
)

// Postgres names the database whose changes the bridge publishes. Without a URL, none are published.
type Postgres struct {
	// URL may hold a password.
	URL string `setting:"url"`
	// AllowUnboundedWAL lets the bridge create a replication slot while max_slot_wal_keep_size is unlimited.
	AllowUnboundedWAL bool `setting:"allow_unbounded_wal"`
}

// Table names the Postgres table whose rows are a topic's entities. All names are case-sensitive.
type Table struct {
	// Name is "table" or "schema.table".
	Name string `setting:"name"`
	// Subject lists the columns whose values make a row's subject, one token each.
	Subject []string `setting:"subject"`
	// Readers replaces Subject. Each of these columns holds an identity or an array of identities.
	// The row is published once for each identity, with that identity as its subject.
	Readers []string `setting:"readers"`
	// Columns are those that subscribers get.
	Columns []string `setting:"columns"`
	// Where, unless empty, is SQL over the row's own columns. Only the rows that match are published.
	Where string `setting:"where"`
}

func (l *loader) checkPostgres() {
	for i, t := range l.cfg.Topics {
		if t.Table != nil {
			l.checkTable(t, fmt.Sprintf("topics[%d].table", i))
		}
	}
}

func (l *loader) checkTable(t Topic, key string) {
	table := t.Table
	l.require(table.Name != "", key, "needs a name, such as public.issues")
	l.require(len(table.Columns) > 0, key, "needs columns: list those that subscribers may see, so that a new column is never published by accident")
	l.require(!strings.Contains(table.Name, "\x00"), key+".name", "may not hold a NUL")
	l.checkColumns(key+".subject", table.Subject)
	l.checkColumns(key+".readers", table.Readers)
	l.checkColumns(key+".columns", table.Columns)
	l.require(t.PayloadSchema == nil, key, "does not go with payload_schema, as rows are published as State Protocol changes; use types")
	l.require(t.Owner != "header", key, "does not go with owner: header (the default), as a row has no audience; set owner: subject, or another reach")
	l.require(!strings.Contains(table.Where, "\x00"), key+".where", "may not hold a NUL")
	if len(table.Readers) > 0 {
		l.require(len(table.Subject) == 0, key+".readers", "replaces subject; remove one of them")
		l.require(t.Owner == "subject", key+".readers", "goes only with owner: subject, where each identity reads its own subject; set that")
	} else {
		l.require(t.Owner != "subject" || len(table.Subject) == 1, key,
			"needs exactly one subject column with owner: subject: the one that holds the reader's identity; for several, use readers")
	}
	if names := table.possibleNames(); len(t.Types) > 0 && table.Name != "" {
		named := slices.ContainsFunc(names, func(name string) bool { return t.Types[name] != nil })
		l.require(named, key, "has rows of the type %q, which types does not name, so every row would be refused; add it to types", names[len(names)-1])
	}
	for n, text := range t.GrantFromClaims {
		if template, err := auth.ParseGrantTemplate(t.Name, text); err == nil {
			l.require(template.FitsTokens(len(table.Subject)), key+".subject",
				"gives each row a subject of %d tokens, which number %d of grant_from_claims can never match; give that one token for each column", len(table.Subject), n+1)
		}
	}
}

// possibleNames returns what the table may be called without its Postgres schema. There may be
// several answers, because a dot either ends the schema's name or is part of a name.
func (t *Table) possibleNames() (names []string) {
	for rest, more := t.Name, true; more; _, rest, more = strings.Cut(rest, ".") {
		if len(rest) > 1 && rest[0] == '"' && rest[len(rest)-1] == '"' {
			names = append(names, strings.ReplaceAll(rest[1:len(rest)-1], `""`, `"`))
		} else {
			names = append(names, rest)
		}
	}
	return names
}

func (l *loader) checkColumns(key string, columns []string) {
	for i, name := range columns {
		l.require(name != "" && !strings.Contains(name, "\x00"), key, "has a name that is empty or holds a NUL")
		l.require(!slices.Contains(columns[:i], name), key, "lists %s twice", name)
	}
}
