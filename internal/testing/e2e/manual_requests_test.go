//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/manual"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// shapeOf is JSON with each value replaced by its type, apart from a "type", and with a producer's data left out.
func shapeOf(t *testing.T, text string) any {
	t.Helper()
	var reduce func(name string, v any) any
	reduce = func(name string, v any) any {
		switch v := v.(type) {
		case members:
			if name == "data" {
				return nil
			}
			for name, member := range v {
				v[name] = reduce(name, member)
			}
			return v
		case []any:
			if len(v) > 0 {
				return []any{reduce("", v[0])}
			}
		case string:
			if name == "type" {
				return v
			}
		}
		return fmt.Sprintf("%T", v)
	}
	var v any
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return reduce("", v)
}

func wantShape(t *testing.T, printed, got string) {
	t.Helper()
	if !reflect.DeepEqual(shapeOf(t, printed), shapeOf(t, got)) {
		t.Errorf("the manual prints %s, but the bridge gives %s", printed, got)
	}
}

// quietly keeps curl's progress out of its output.
func quietly(command string) string { return strings.ReplaceAll(command, "curl ", "curl -fsS ") }

func TestTheManualsRequestsToPublish(t *testing.T) {
	t.Parallel()
	b := rig.StartDev(t)
	r := shellFor(t, b)
	r.run(manual.Block(t, "docs/publish.md", "curl http"), `"ids":[1]`)
	array := quietly(manual.Block(t, "docs/publish.md", "checkout-77"))
	r.run(array, strings.TrimSpace(manual.Block(t, "docs/publish.md", "duplicate")))
	r.run(array, `"duplicate":true`)
	wantShape(t, manual.Block(t, "docs/state.md", "cursor"), r.run(quietly(manual.Block(t, "docs/state.md", "8080/state/orders"))))

	r.run(quietly(manual.Block(t, "docs/publish.md", "Jetbridge-Lost")))
	if readState(t, b, "orders").Complete {
		t.Error("the state is complete after a declared loss")
	}
	r.run(quietly(manual.Block(t, "docs/state.md", "jetbridge losses")), "1004", "the order is too large")
	for message := range strings.Lines(manual.Block(t, "docs/publish.md", "reset")) {
		publishOverHTTP(t, b, "orders/42", message)
	}
	if state := readState(t, b, "orders"); !state.Complete || len(state.Events) > 0 {
		t.Errorf("after a reset the state is %+v", state)
	}
	if got := r.run(manual.Block(t, "docs/commands.md", "jetbridge history"), `"operation":"delete"`); strings.Contains(got, "insert") {
		t.Errorf("history prints %s", got)
	}
}

func TestTheManualsRequestsToReadAndErase(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", `
auth: {anonymous: true, `+accessJWT+`}
stream: {first_id: 881}
topics:
  - {name: orders, reach: published, state: true}
  - {name: issues, reach: published, state: true}
  - {name: inbox, reach: published, state: true}
`)
	r := shellFor(t, b)
	wantShape(t, manual.Block(t, "docs/protocol.md", "events\":["), r.run(quietly(manual.Block(t, "docs/protocol.md", "/history/"))))
	b.Publish("orders.42", rig.Insert("1", "42"))
	r.run(manual.Block(t, "docs/protocol.md", "/history/"), `{"id":881,`)
	r.start(manual.Block(t, "docs/protocol.md", "Accept: text/event-stream"), `data: {"id":881,`)
	r.start(manual.Block(t, "docs/protocol.md", "/events?epoch="), "confirm_subscription", `{"id":881,`)

	for key, value := range []string{`{"status":"open","priority":3}`, `{"status":"done","priority":4}`, `{"status":"open","priority":2}`} {
		b.Publish("issues.acme", rig.Insert(fmt.Sprint(key), value))
	}
	r.run(manual.Block(t, "docs/state.md", "curl -G"), `"total":1`, `"priority":3`)

	b.Publish("inbox.ann", rig.Insert("1", "42"))
	r.run(quietly(manual.Block(t, "docs/erase.md", "/admin/erase")))
	if state := readState(t, b, "inbox"); len(state.Events) > 0 {
		t.Errorf("after the erasure the state is %+v", state)
	}
	r.run(manual.Block(t, "docs/login.md", "JETBRIDGE_API_KEYS") + "jetbridge check")
}

func TestTheManualsFramesAreTheBridges(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", accessSettings(accessJWT)+"stream: {first_id: 881}")
	administer(t, b, "grant", "ann", "orders", "")
	b.Publish("orders.42", rig.Insert("1", "42"))
	identifier := func(subject string) string {
		return strconv.Quote(`{"channel":"KioskEvents","topic":"orders","subject":"` + subject + `","since":880}`)
	}
	filledIn := strings.NewReplacer("ID1", identifier("1"), "ID2", identifier("2"), "ID", identifier("42"), "< ...\n", "", "{...}", "{}", "<jwt>", tokenOf("ann", nil))
	for query, trace := range map[string]string{
		"ping=1":    manual.Block(t, "docs/protocol.md", "confirm_subscription"),
		"commits=1": manual.Block(t, "docs/protocol.md", "caught_up"),
		"renew=1":   manual.Block(t, "docs/protocol.md", "authenticate"),
	} {
		s := b.DialKiosk(query, grantedTo("ann")...)
		orPanic(0, s.Conn.SetReadDeadline(time.Now().Add(rig.Patience)))
		for line := range strings.Lines(filledIn.Replace(trace)) {
			// A trace may leave frames out.
			for seen := line[0] == '>'; !seen; {
				_, frame, err := s.Conn.ReadMessage()
				if err != nil {
					t.Fatalf("no frame is like %s: %v", line, err)
				}
				seen = reflect.DeepEqual(shapeOf(t, line[1:]), shapeOf(t, string(frame)))
			}
			if line[0] == '>' {
				s.Send(line[1:])
			}
		}
	}

	printed := strings.Split(manual.Block(t, "docs/protocol.md", "reach_revoked"), "\n")
	s := b.DialKiosk("topic=orders:42&since=0", grantedTo("ann")...)
	wantShape(t, printed[1], s.Expect("welcome", "subscribed").Raw)
	wantShape(t, printed[0], s.Expect("confirm_subscription", "event").Raw)
	administer(t, b, "revoke", "ann", "orders", "42")
	wantShape(t, printed[2], s.Expect("unsubscribed").Raw)
}

func TestTheManualsOutputOfCheck(t *testing.T) {
	t.Parallel()
	permissions := strings.Replace(manual.Block(t, "docs/nats.md", "permissions {"), `"$JS.API.DIRECT.GET.JETBRIDGE",`, "", 1)
	server := rig.StartNATS(t, "authorization { users: [{\nuser: bridge, password: "+natsSecret+"\n"+permissions+"}] }")
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	t.Cleanup(app.Close)
	b := rig.NewBridge(t, "nats://bridge:"+natsSecret+"@"+server.Address, "auth: {callback: {url: '"+app.URL+"'}}\ntopics: [{name: orders}]")

	check := shellFor(t, b).start(manual.Block(t, "docs/commands.md", "check --connect"))
	if code := check.wait(); code != 1 {
		t.Errorf("check exits with %d", code)
	}
	addressOrVersion := regexp.MustCompile(`\d+\.[\d.:]+`)
	for line := range strings.Lines(addressOrVersion.ReplaceAllString(manual.Block(t, "docs/commands.md", "FAIL"), "")) {
		if !strings.Contains(addressOrVersion.ReplaceAllString(check.shown(), ""), line) {
			t.Errorf("check does not print %s", line)
		}
	}
}
