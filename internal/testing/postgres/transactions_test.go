//go:build linux

package postgres

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestOnlyEventsCountTowardsTheSizeOfATransaction(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable+`
		create table notes (id int primary key);
		insert into issues select n, 'a' from generate_series(1, 12000) n`, `
auth: {anonymous: true}
streams: [{name: OTHER}]
topics:
  - {name: issues, reach: published, table: {name: issues, subject: [tenant], columns: [id, version], where: "id < 100000"}}
  - {name: notes, reach: published, stream: OTHER, table: {name: notes, columns: [id]}}
`)
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
	must(t, err)
	const event = `update issues set version = version + 1 where id = 1;`
	for _, c := range []struct {
		between string
		batches []int
	}{
		{`insert into notes select generate_series(1, 12000);`, []int{2}},
		{`update issues set secret = 'unlisted';`, []int{2}},
		{`insert into issues select n, 'a' from generate_series(100000, 103000) n;`, []int{2}},
		{`update issues set secret = 'again', version = version + (id % 12 = 0 and id > 24)::int;`, []int{1000}},
		{`update issues set tenant = 'b' where id between 2 and 601;`, []int{1000, 202}},
	} {
		before, err := stream.Info(t.Context())
		must(t, err)
		a.exec(event + c.between + event)
		a.drain(b)
		after, err := stream.Info(t.Context())
		must(t, err)
		var batches []int
		var current string
		for id := before.State.LastSeq + 1; id <= after.State.LastSeq; id++ {
			m, err := stream.GetMsg(t.Context(), id)
			must(t, err)
			if batch := m.Header.Get("Nats-Batch-Id"); batch == "" || batch != current {
				batches, current = append(batches, 0), batch
			}
			batches[len(batches)-1]++
		}
		if !slices.Equal(batches, c.batches) {
			t.Errorf("two events around %q came in batches of %v, want %v", c.between, batches, c.batches)
		}
	}
}

func TestAClockThatStepsBackHasNoEffect(t *testing.T) {
	t.Parallel()
	a, b := start(t, issuesTable, settingsOf(issuesTopic))
	a.exec(`insert into issues values (1, 'a')`)
	a.drain(b)
	head := readState(t, b, "issues").Cursor
	b.Kill()
	// With a replication origin, a transaction chooses the time that the log gives its commit.
	back := time.Now().Add(-24 * time.Hour).Truncate(time.Second)
	must(t, a.server.Exec(a.name,
		`select pg_replication_origin_create('`+a.name+`'), pg_replication_origin_session_setup('`+a.name+`')`,
		`select pg_replication_origin_xact_setup('0/1', '`+back.Format(time.RFC3339)+`'); insert into issues values (2, 'a')`))
	b.Start()
	s := follow(b, fmt.Sprint("issues&since=", head))
	id := expect(t, s, "a insert 2").ID
	stream, err := b.Producer().JS.Stream(t.Context(), "JETBRIDGE")
	must(t, err)
	m, err := stream.GetMsg(t.Context(), id)
	must(t, err)
	wantParts(t, m.Header.Get("Jetbridge-Source"), fmt.Sprintf(".%x.", back.UnixMicro()))
	a.exec(`insert into issues values (3, 'a')`)
	expect(t, s, "a insert 3")
	a.wantTable(b, true)
}
