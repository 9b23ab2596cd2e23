package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/text/encoding/unicode"

	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

const (
	insert = `{"type":"order","key":"café \ud83d","value":{"total":1.50,"n":12345678901234567890},"headers":{"operation":"insert"}}`
	remove = `{"type":"order", "key":"2", "headers":{"operation":"delete"}}`
)

// broker is a server with a stream for orders, which takes messages up to 1 KiB.
type broker struct {
	t      *testing.T
	url    string
	stream jetstream.Stream
}

func newBroker(t *testing.T) broker {
	t.Parallel()
	s := natstest.Start(t)
	js, err := jetstream.New(s.Connect(t), jetstream.WithDefaultTimeout(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"orders", "orders.>", "app.>"}, MaxMsgSize: 1024})
	if err != nil {
		t.Fatal(err)
	}
	return broker{t, s.URL(), stream}
}

func (b broker) pub(stdin string, args ...string) result {
	return run(b.t.Context(), stdin, append([]string{"pub", "--nats", b.url}, args...)...)
}

func (b broker) stored(id int) *jetstream.RawStreamMsg {
	b.t.Helper()
	m, err := b.stream.GetMsg(b.t.Context(), uint64(id))
	if err != nil {
		b.t.Fatal(err)
	}
	return m
}

func TestPubReadsInputAsPeopleSaveIt(t *testing.T) {
	b := newBroker(t)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(insert + "\r\n" + remove + "\r\n")
	for i, input := range []string{
		insert + "\n" + remove + "\n",
		insert + "\n" + remove,
		"\ufeff" + insert + "\r\n\r\n\t" + remove + " \r\n\r\n",
		"[" + insert + "," + remove + "]",
		"\ufeff\r\n[\r\n\t" + insert + " ,\r\n\t" + remove + "\r\n]\r\n",
		wide,
	} {
		b.pub(input, "orders.42").want(t, fmt.Sprintf("%d\n%d\n", 2*i+1, 2*i+2))
		if first, second := b.stored(2*i+1), b.stored(2*i+2); string(first.Data) != insert || string(second.Data) != remove || first.Subject != "orders.42" {
			t.Errorf("%q stored %q and %q at %s", input, first.Data, second.Data, first.Subject)
		}
	}
}

func TestPubRefusesARawPassword(t *testing.T) {
	run(t.Context(), "", "pub", "orders", insert, "--nats", "nats://127.0.0.1:1#cd@127.0.0.1:1").wantError(t, "percent-encode")
}

func TestPubNamesTheBadLineAndPublishesNothing(t *testing.T) {
	b := newBroker(t)
	for input, want := range map[string][]string{
		insert + "\r\n\r\n" + `{"type":"order","headers":{"operation":"delete"}}`: {"line 3: not a State Protocol message", "key", "--raw"},
		"[\n" + insert + ",\n{}]":                {"line 3, array index 1"},
		insert + "\n# a comment\n" + remove:      {"line 2: not valid JSON"},
		insert + "\n{\"type\":\"a\"\n" + remove:  {"line 2: not valid JSON", "on line 3"},
		insert + ",\n" + remove:                  {"line 1: not valid JSON"},
		"[\n" + insert + ",\n" + remove + ",\n]": {"not valid JSON", "on line 4"},
		insert + "\n" + remove[:20]:              {"line 2: not valid JSON"},
		strings.Replace(insert, "é", "\xe9", 1):  {"line 1", "UTF-8"},
		" \n":                                    {"holds no message"},
		"[]":                                     {"holds no message"},
	} {
		b.pub(input, "orders").wantError(t, want...)
	}
	b.pub("", "orders", "{type: order}").wantError(t, "the argument, line 1: not valid JSON")
	b.pub("", "orders", insert).want(t, "1\n")
}

func TestPubTakesAnUpsertOnlyWhenLenient(t *testing.T) {
	b := newBroker(t)
	const upsert = `{"type":"order","key":"1","value":{},"headers":{"operation":"upsert"}}`
	b.pub("", "orders", upsert).wantError(t, "--lenient")
	b.pub("", "orders", "--lenient", "{}").wantError(t, "not a State Protocol message")
	b.pub("", "orders", "--lenient", upsert).want(t, "1\n")
}

func TestPubFlags(t *testing.T) {
	b := newBroker(t)
	b.pub("", "orders:eu.1", "--raw", "not JSON", "--subject-prefix", "app", "-H", "Jetbridge-Audience: a,b", "-H", "Jetbridge-Audience:c").want(t, "1\n")
	if m := b.stored(1); m.Subject != "app.orders.eu.1" || string(m.Data) != "not JSON" || !slices.Equal(m.Header["Jetbridge-Audience"], []string{"a,b", "c"}) {
		t.Errorf("stored %+v", m)
	}
	b.pub("1 \"two\"\n[3]", "orders", "--raw").want(t, "2\n3\n4\n")

	b.pub("", "orders", insert, "-H", "Nats-Msg-Id: once").want(t, "5\n")
	again := b.pub("", "orders", insert, "-H", "nats-msg-id: once")
	again.want(t, "5\n")
	if !strings.Contains(again.stderr, "not stored again") {
		t.Errorf("standard error %q does not tell of the repeat", again.stderr)
	}
	b.pub(insert+remove, "orders", "-H", "Nats-Msg-Id: twice").wantError(t, "one at a time")
}

func TestRawPubDoesNotTakeANameForTheMessageInSilence(t *testing.T) {
	b := newBroker(t)
	r := b.pub(remove, "orders", "--raw", "-")
	r.want(t, "1\n")
	if m := b.stored(1); string(m.Data) != remove || r.stderr != "" {
		t.Errorf("with - it stored %q and warned %q", m.Data, r.stderr)
	}
	for argument, warns := range map[string]bool{"messages.json": true, "{total:1}": true, `{"total":1}`: false} {
		if r := b.pub("", "orders", "--raw", argument); r.err != nil || strings.Contains(r.stderr, "not JSON") != warns {
			t.Errorf("%s gave %+v", argument, r)
		}
	}
}

func TestPubDeclaresALossWithNoBody(t *testing.T) {
	b := newBroker(t)
	b.pub(insert, "orders.42", "-H", "Jetbridge-Lost: too large").want(t, "1\n")
	if m := b.stored(1); len(m.Data) != 0 || m.Header.Get("Jetbridge-Lost") != "too large" {
		t.Errorf("stored %q with %v", m.Data, m.Header)
	}
}

func TestPubExplainsWhatNATSRefuses(t *testing.T) {
	b := newBroker(t)
	b.pub("", "chat.1", insert).wantError(t, "no stream captures chat.1", "declare its topic", "--subject-prefix")

	r := b.pub("1\n\""+strings.Repeat("x", 2000)+"\"\n3", "orders", "--raw")
	r.wantError(t, "line 2, after 1 of 3 were published", "limits.max_event_bytes")
	if r.stdout != "1\n" {
		t.Errorf("printed %q, want the id that was stored", r.stdout)
	}
}

func TestPubKeepsThePasswordOutOfItsErrors(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, func(o *server.Options) { o.Username, o.Password = "u", "right" })
	as := func(user string) result {
		r := run(t.Context(), "", "pub", "orders", insert, "--nats", strings.Replace(s.URL(), "//", "//"+user+"@", 1))
		if r.err != nil && strings.Contains(r.err.Error(), "hunter") {
			t.Errorf("the error holds the password: %v", r.err)
		}
		return r
	}
	as("u:right").wantError(t, "no stream captures")
	as("u:hunter").wantError(t, "refused the credentials")
	as("u:hunter%/").wantError(t, "--nats must be")
	s.Stop()
	as("u:hunter").wantError(t, "cannot reach NATS", "--nats")
}

func TestCtrlCEndsPubWhileItWaitsForInput(t *testing.T) {
	terminal, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result{err: Run(ctx, []string{"pub", "orders"}, Process{Stdin: terminal})}.wantError(t, "nothing was published")
}
