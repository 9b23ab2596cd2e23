package postgres

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestTheRelayServesEachStreamByItself(t *testing.T) {
	t.Parallel()
	a := newApp(t, sharedServer(t), issuesTable, `
auth: {anonymous: true}
streams: [{name: WORK, first_id: 1001}, {name: LATE, manage: false}]
topics:
  - {name: chat, reach: published, payload_schema: {}}
  - {name: news, reach: published, payload_schema: {}, stream: LATE}
  - name: issues
    reach: published
    state: true
    stream: WORK
    nats_subject: DB.issues
    table: {name: public.issues, subject: [tenant], columns: [id, title, version]}
`)
	a.migrate()
	b := a.bridge("")
	b.Launch()
	b.WaitStatus("/head?topic=chat", 200)
	b.WaitStatus("/head?topic=issues", 200)
	b.WaitStatus("/head?topic=issues&committed=1", 200)
	chat, issues := follow(b, "chat"), follow(b, "issues")

	// The first message is for a stream that does not exist yet.
	a.exec(`select jetbridge.publish('news', '', '{}'); insert into issues values (1, 'a'); select jetbridge.publish('chat', '', '{}')`)
	chat.Expect("event")
	if e := expect(t, issues, "a insert 1"); e.ID < 1001 {
		t.Errorf("the change has the id %d, which is not one of WORK's", e.ID)
	}

	_, err := b.Producer().JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "LATE", Subjects: []string{"news", "news.>"}, AllowDirect: true})
	must(t, err)
	b.WaitReady()
	follow(b, "news&since=0").Expect("event")
	a.awaitTable(b)
}
