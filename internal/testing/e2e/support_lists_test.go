package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jetbridge/jetbridge/internal/support"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestPagingListsEachConnectionOnce(t *testing.T) {
	t.Parallel()
	_, one, other := startTwo(t, accessSettings(accessJWT))
	var sockets []*rig.Socket
	var want, got []string
	for i := range 7 {
		identity := fmt.Sprint("user", i)
		sockets = append(sockets, subscribedTo([]*rig.Bridge{one, other}[i%2], fmt.Sprint("news:", i%3), grantedTo(identity)...))
		want = append(want, identity)
	}
	for after := ""; ; {
		var page support.Page
		one.Keyed("GET", "/admin/connections?limit=3&after="+url.QueryEscape(after), "").Decode(t, &page)
		for _, c := range slices.Concat(page.Connections, page.Closed) {
			got = append(got, c.Identity)
		}
		if after == "" { // One that has been listed, and one that has not.
			for _, i := range []int{6, 1} {
				sockets[i].Close()
				awaitClosed(t, one, want[i])
			}
		}
		if after = page.Next; after == "" {
			break
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for query, count := range map[string]int{"topic=news": 7, "topic=news&subject=0": 3, "topic=news&subject=1&identity=user4": 1, "topic=mail": 0} {
		var page support.Page
		if one.Keyed("GET", "/admin/connections?"+query, "").Decode(t, &page); len(page.Connections)+len(page.Closed) != count {
			t.Errorf("%s: got %+v, want %d", query, page, count)
		}
	}
}

func TestGrantsAreListedAsStoredAndBadLookupsAreRefused(t *testing.T) {
	t.Parallel()
	_, one, other := startTwo(t, accessSettings(accessJWT))
	for _, record := range [][4]string{
		{"revoke", "ann", "", ""}, {"revoke", "ann", "orders", "1"}, {"grant", "ann", "orders", ""}, {"revoke", "ann", "orders", "2"}, {"grant", "bob", "orders", "3"},
	} {
		administer(t, one, record[0], record[1], record[2], record[3])
	}
	var pages []string
	for after := ""; after != "" || pages == nil; {
		var page support.Records
		r := other.Keyed("GET", "/admin/grants?identity=ann&limit=3&after="+after, "")
		r.Decode(t, &page)
		pages, after = append(pages, regexp.MustCompile(`"identity":"ann",|,"(at|next)":"[^"]*"|\n`).ReplaceAllString(r.Body, "")), page.Next
	}
	if !slices.Equal(pages, []string{
		`{"grants":[{"topic":"orders","subject":null}],"revocations":[{"topic":null,"subject":null},{"topic":"orders","subject":"1","lifted":true}],"missing":[]}`,
		`{"grants":[],"revocations":[{"topic":"orders","subject":"2"}],"missing":[]}`,
	}) {
		t.Errorf("got %s", pages)
	}

	for path, detail := range map[string]string{
		"connections?identiy=ann": "no parameter", "connections?identity=a&identity=b": "more than once", "connections?identity=%ff": "UTF-8",
		"connections?subject=1": "needs topic", "connections?limit=0": "1 to 1000", "connections?after=x": "next", "connections?topic=news&subject=*": "wildcard",
		"grants": "identity", "grants?identity=ann&after=!": "next",
		"explain?topic=news&id=1": "identity", "explain?identity=ann&topic=news": "topic and id", "explain?identity=ann&topic=news&id=-1": "decimal",
	} {
		one.Keyed("GET", "/admin/"+path, "").WantProblem(t, http.StatusUnprocessableEntity, detail)
	}
	one.Keyed("GET", "/admin/explain?identity=ann&topic=nope&id=1", "").WantProblem(t, http.StatusNotFound, "no topic")
}

func TestTheDebugLogAndTheCountersByTopic(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT)+"log: {level: debug}")
	token := tokenOf("ann", members{"grants": []string{"orders:1"}})
	s := b.DialKiosk("", asBearer(token)...)
	s.Expect("welcome")
	s.Subscribe(`"topic":"orders","subject":"1","since":99`)
	s.Expect("subscribed", "confirm_subscription")
	s.Subscribe(`"topic":"alerts"`)
	s.Expect("reject_subscription")
	b.Publish("news", accessEvent)
	b.Publish("news", "{")
	s.ExpectEvents(b.Publish("orders.1", accessEvent))
	b.WaitMetric(`jetbridge_topic_subscriptions{topic="orders"}`, 1)
	administer(t, b, "revoke", "ann", "orders", "1")
	s.Expect("unsubscribed")
	administer(t, b, "revoke", "ann", "", "")
	b.WaitLog("msg=closed")
	b.Dial("topic=news", asBearer(token)...).ExpectClose(4401)
	b.Dial("topic=news", asBearer(token+"x")...).ExpectClose(4401)
	b.WaitLog(`msg=refused identity=""`)

	for _, line := range []string{
		"connected identity=ann transport=websocket remote_address=127", "subscribed identity=ann .* topic=orders subject=1 after=0",
		"truncated identity=ann .* cause=ahead", "refused identity=ann .* topic=alerts .* reason=forbidden .*another role",
		"unsubscribed identity=ann .* topic=orders .* reason=forbidden", "closed identity=ann .* reason=revoked", "refused identity=ann .* reason=revoked",
	} {
		if !regexp.MustCompile("level=DEBUG msg=" + line).MatchString(b.Log()) {
			t.Errorf("the log lacks %s", line)
		}
	}
	for part := range strings.SplitSeq(token, ".") {
		if strings.Contains(b.Log(), part) {
			t.Error("the token is in the log")
		}
	}
	for series, want := range map[string]float64{
		"events_in_total news": 1, "events_in_total orders": 1, "events_out_total news": 0, "events_out_total orders": 1, "rejected_total news": 1,
		"rejected_total orders": 0, "truncated_total orders": 1, "refusals_total alerts": 1, "refusals_total orders": 0, "subscriptions orders": 0,
	} {
		name, topic, _ := strings.Cut(series, " ")
		if got := b.Metric(fmt.Sprintf("jetbridge_topic_%s{topic=%q}", name, topic)); got != want {
			t.Errorf("%s is %v, want %v", series, got, want)
		}
	}
}

func TestASubscriptionOverThePresenceLimitIsListedAsRefused(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", presenceSettings+"limits: {max_subscriptions: 1}")
	subscribedTo(b, "online:1", grantedTo("ann")...)
	s := b.DialKiosk("stream=LIVE", grantedTo("ann")...)
	s.Expect("welcome")
	s.Subscribe(`"topic":"online","subject":"2"`)
	s.Expect("reject_subscription")
	var page support.Page
	b.Keyed("GET", "/admin/connections?identity=ann", "").Decode(t, &page)
	if len(page.Closed) != 1 || !page.Closed[0].Refused || !strings.Contains(page.Closed[0].Detail, "present") {
		t.Errorf("got %+v", page.Closed)
	}
}
