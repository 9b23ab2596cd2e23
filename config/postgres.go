package config

import (
	"fmt"
	"slices"
	"strings"
)

// Postgres turns on the relay, if it has a URL.
type Postgres struct {
	// URL may hold a password.
	URL string `setting:"url"`
}

// Table names the Postgres table whose rows are a topic's entities. All names are exact.
type Table struct {
	// Name is "table" or "schema.table".
	Name string `setting:"name"`
	// Subject lists the columns whose values make a row's subject, one token each.
	Subject []string `setting:"subject"`
	// Columns are those that subscribers get.
	Columns []string `setting:"columns"`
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
	l.checkColumns(key+".columns", table.Columns)
	l.require(t.PayloadSchema == nil, key, "does not go with payload_schema, as rows are published as State Protocol changes; use types")
	l.require(t.Owner != "header", key, "does not go with owner: header (the default), as a row has no audience; set owner: subject, or another reach")
	l.require(t.Owner != "subject" || len(table.Subject) == 1, key, "needs exactly one subject column with owner: subject: the one that holds the reader's identity")
}

func (l *loader) checkColumns(key string, columns []string) {
	for i, name := range columns {
		l.require(name != "" && !strings.Contains(name, "\x00"), key, "has a name that is empty or holds a NUL")
		l.require(!slices.Contains(columns[:i], name), key, "lists %s twice", name)
	}
}
