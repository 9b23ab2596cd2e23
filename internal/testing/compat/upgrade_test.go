package compat

import (
	"fmt"
	"net/http"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const upgradeSettings = `
auth: {jwt: {secret: ` + secret + `}}
topics:
  - {name: orders, reach: consented, state: true, types: {item: {type: string}}}
`

// deployment is two bridges on one NATS, whose releases change while their addresses stay.
type deployment struct {
	t       *testing.T
	bridges [2]*rig.Bridge
	// first and today are the releases' programs, and clients the files of their JavaScript clients.
	first, today string
	clients      []string

	load    *load
	readers []*reader
	pages   []*page
	// access is the status that each identity must get from now on.
	access map[string]int
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	if os.Getenv("JETBRIDGE_UPGRADE") == "" {
		t.Skip("needs git history and Node; set JETBRIDGE_UPGRADE=1 to run it")
	}
	t.Cleanup(func() {
		if t.Skipped() {
			t.Error("JETBRIDGE_UPGRADE is set, and the test could not run")
		}
	})
	d := deployFirstRelease(t)
	a, b := d.bridges[0], d.bridges[1]

	d.step("only the first release", func() {})
	d.step("side by side, the first release writing state", func() {
		d.replace(a, d.today)
		b.WaitMetric(`jetbridge_state_writer{topic="orders"}`, 1)
	})
	d.step("side by side, today's writing state", func() {
		b.Kill()
		a.WaitMetric(`jetbridge_state_writer{topic="orders"}`, 1)
		b.Start()
	})
	d.step("only today's", func() { d.replace(b, d.today) })
	d.restartWithoutEvents()
	d.step("back to the first release", func() {
		d.replace(a, d.first)
		d.replace(b, d.first)
	})
	d.restartWithoutEvents()
}

func deployFirstRelease(t *testing.T) *deployment {
	server := rig.StartNATS(t)
	d := &deployment{t: t, today: rig.Binary(t), access: map[string]int{}}
	for i := range d.bridges {
		d.bridges[i] = rig.NewBridge(t, server.URL, upgradeSettings)
		d.bridges[i].UseFirstRelease()
		d.bridges[i].Start()
	}
	d.first = d.bridges[0].Args[0]
	d.load = newLoad(t, d.bridges)
	for i, b := range []*rig.Bridge{d.bridges[0], rig.StartDev(t)} {
		d.clients = append(d.clients, b.WriteFile(fmt.Sprintf("client%d.mjs", i), b.Get("/client.js").Body))
	}
	for i := range 8 {
		d.readers = append(d.readers, startReader(t, d.bridges, i))
	}
	d.administer(d.bridges[0], "grant", "page", "orders")
	for _, b := range d.bridges {
		d.awaitAccess(b, "page")
		for _, client := range d.clients {
			d.pages = append(d.pages, openPage(t, client, b, "page", 0))
		}
	}
	return d
}

// replace is one step of a rolling deploy.
func (d *deployment) replace(b *rig.Bridge, program string) {
	if code := b.Stop(); code != 0 {
		d.t.Fatalf("%s exited with %d", b.Args[0], code)
	}
	b.Args[0] = program
	b.Start()
}

// step makes a change under load, uses the result under load, and then accounts for everything.
func (d *deployment) step(name string, change func()) {
	d.t.Log(name)
	stop := d.load.start()
	defer stop()
	d.load.await(500)
	change()
	compacted := d.journalStart()
	for i, via := range d.bridges {
		other := d.bridges[1-i]
		d.load.repeatAcross(via, other)
		d.revokeAcross(fmt.Sprint(name, i), via, other)
	}
	rig.Eventually(d.t, "the state's journal to be compacted", func() bool { return d.journalStart() > compacted })
	d.load.await(500)
	stop()

	events := d.load.events()
	for _, r := range d.readers {
		r.expect(events)
	}
	for _, p := range d.pages {
		p.expect(viewOf(events))
	}
	d.checkStored(events)
	d.t.Logf("%d events so far, %d entities, %d identities", len(events), len(stateOf(events)), len(d.access))
}

func (d *deployment) journalStart() uint64 {
	journal, err := d.bridges[0].Producer().JS.Stream(d.t.Context(), "JETBRIDGE_STATE")
	must(d.t, err)
	return journal.CachedInfo().State.FirstSeq
}

// restartWithoutEvents leaves the bridges nothing but the stored state and access to answer from.
func (d *deployment) restartWithoutEvents() {
	for _, b := range d.bridges {
		b.WaitMetric(`jetbridge_state_lag{topic="orders"}`, 0)
	}
	for _, b := range d.bridges {
		b.Stop()
	}
	stream, err := d.bridges[0].Producer().JS.Stream(d.t.Context(), "JETBRIDGE")
	must(d.t, err)
	must(d.t, stream.Purge(d.t.Context()))
	for _, b := range d.bridges {
		b.Start()
	}
	d.checkStored(d.load.events())
}

func (d *deployment) checkStored(events []event) {
	want := stateOf(events)
	for _, b := range d.bridges {
		var state struct {
			Complete bool
			Events   []rig.Frame
		}
		b.Get("/state/orders", bearer(d.t, "reader", `"orders"`)...).Decode(d.t, &state)
		var got []event
		for _, f := range state.Events {
			got = append(got, eventOf(f))
		}
		if !state.Complete || !slices.Equal(got, want) {
			d.t.Fatalf("%s has another state: complete is %v, with %d entities for %d", b.Args[0], state.Complete, len(got), len(want))
		}
		access := map[string]int{}
		for identity := range d.access {
			access[identity] = d.statusOf(b, identity)
		}
		if !reflect.DeepEqual(access, d.access) {
			d.t.Fatalf("%s answers %v, want %v", b.Args[0], access, d.access)
		}
	}
}

func (d *deployment) statusOf(b *rig.Bridge, identity string) int {
	return b.Get("/state/orders/none", bearer(d.t, identity, "")...).Status
}

func (d *deployment) awaitAccess(b *rig.Bridge, identity string) {
	rig.Eventually(d.t, "the access of "+identity, func() bool { return d.statusOf(b, identity) == d.access[identity] })
}

// administer grants or revokes a topic, or with no topic revokes the identity.
func (d *deployment) administer(via *rig.Bridge, action, identity, topic string) {
	body, status := fmt.Sprintf(`{"identity":%q,"topic":%q}`, identity, topic), http.StatusOK
	if topic == "" {
		body, status = fmt.Sprintf(`{"identity":%q}`, identity), http.StatusUnauthorized
	} else if action == "revoke" {
		status = http.StatusForbidden
	}
	if r := via.Keyed("POST", "/admin/"+action, body); r.Status != http.StatusNoContent {
		d.t.Fatalf("%s %s: %+v", action, body, r)
	}
	d.access[identity] = status
}

// revokeAcross grants and revokes through one bridge, while sockets and both clients read from the other.
func (d *deployment) revokeAcross(name string, via, other *rig.Bridge) {
	for _, c := range []struct {
		identity, topic, code string
		closed                int
	}{{name + " loses the topic", "orders", "reach_revoked", 4403}, {name + " loses all", "", "revoked", 4401}} {
		d.administer(via, "grant", c.identity, "orders")
		d.awaitAccess(other, c.identity)
		var pages []*page
		for _, client := range d.clients {
			pages = append(pages, openPage(d.t, client, other, c.identity, d.load.head()))
		}
		for _, p := range pages {
			p.await("live", func(v view) bool { return v.Phase == "live" && v.Events > 0 })
		}
		s := other.Dial("topic=orders", bearer(d.t, c.identity, "")...)
		s.Expect("subscribed", "event")

		d.administer(via, "revoke", c.identity, c.topic)
		expectRevoked(d.t, s, c.closed)
		for _, p := range pages {
			p.await(c.code, func(v view) bool { return v.Phase == "failed" && v.State == digest("") && v.Errors == c.code })
			p.Kill()
		}
	}
	d.administer(via, "revoke", name+" is let in again", "orders")
	d.administer(other, "grant", name+" is let in again", "orders")
}
