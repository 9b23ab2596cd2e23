package publish

import (
	"errors"
	"flag"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/refusal"
	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

type fixture struct {
	*Publisher
	t      *testing.T
	server *natstest.Server
	stream jetstream.Stream
}

// start makes a publisher that finds every message valid: the bridge's rules have their own tests.
func start(t *testing.T, config jetstream.StreamConfig, tune ...func(*server.Options)) *fixture {
	t.Parallel()
	f := &fixture{t: t, server: natstest.Start(t, tune...)}
	js, err := jetstream.New(f.server.Connect(t))
	must(t, err)
	config.Name, config.Subjects, config.AllowDirect = "S", []string{"orders", "orders.>"}, true
	f.stream, err = js.CreateStream(t.Context(), config)
	must(t, err)
	opts := Options{Stream: "S", Subjects: subject.NewMap("", nil), MaxBatch: 1000, Check: func(string, string, map[string][]string, []byte) error { return nil }}
	f.Publisher = NewForStreams(js, []Options{opts})["S"]
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) send(key, body string) (Receipt, error) {
	return f.Publish(f.t.Context(), Request{Topic: "orders", Key: key, Body: []byte(body)})
}

func (f *fixture) stores(key, body string, duplicate bool, ids ...uint64) {
	f.t.Helper()
	if got, err := f.send(key, body); err != nil || got.Duplicate != duplicate || !slices.Equal(got.IDs, ids) {
		f.t.Fatalf("%.40s: got %+v, %v; want %v, duplicate %v", body, got, err, ids, duplicate)
	}
}

func (f *fixture) refuses(key, body string, code refusal.Code, reason string) {
	f.t.Helper()
	before := f.last()
	if _, err := f.send(key, body); err == nil || refusal.From(err).Code != code || !strings.Contains(refusal.From(err).Reason, reason) {
		f.t.Fatalf("%.40s: got %v; want %s with %q", body, err, code, reason)
	}
	if f.last() != before {
		f.t.Fatalf("%.40s was refused, but stored", body)
	}
}

func (f *fixture) last() uint64 {
	info, err := f.stream.Info(f.t.Context())
	must(f.t, err)
	return info.State.LastSeq
}

func TestSplitLeavesEachMessageAsItWas(t *testing.T) {
	values := []string{`1.50`, `1e999999`, `"\ud83d"`, `"\u00e9<],["`, "{ \"b\" : 1,\r\n\"a\":[ ],\"b\":2}", `[[1],2]`, `null`}
	rapid.Check(t, func(t *rapid.T) {
		space := func() string { return rapid.SampledFrom([]string{"", " ", "\r\n", "\t"}).Draw(t, "space") }
		want := rapid.SliceOfN(rapid.SampledFrom(values), 1, 5).Draw(t, "messages")
		body := rapid.SampledFrom([]string{"", "\uFEFF"}).Draw(t, "bom") + space() + "[" + space() + strings.Join(want, space()+","+space()) + space() + "]" + space()
		got, _, err := split([]byte(body), 5)
		if err != nil || !slices.EqualFunc(got, want, func(g []byte, w string) bool { return string(g) == w }) {
			t.Fatalf("%q gave %q, %v", body, got, err)
		}
	})
	for _, body := range []string{"", " ", "{", "[1,]", "{}\n{}", "[1] x", "\"\xff\"", "a=1"} {
		if _, _, err := split([]byte(body), 5); !errors.Is(err, ErrNotJSON) {
			t.Errorf("%q gave %v", body, err)
		}
	}
}

func TestAKeyStandsForOneBody(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true, AllowRollup: true})
	f.stores("one", `1`, false, 1)
	f.stores("many", `[1,2,3]`, false, 2, 3, 4)
	f.stores("one", "\uFEFF[ 1 ]\r\n", true, 1)
	f.stores("many", `[1, 2, 3]`, true, 2, 3, 4)
	for _, key := range []string{"one", "many"} {
		for _, body := range []string{`3`, `[1,2]`, `[1,23]`, `[0,2,3]`, `[1,2,3,4]`} {
			f.refuses(key, body, refusal.Invalid, "another body")
		}
	}
	got, err := f.Publish(t.Context(), Request{Topic: "orders", Subject: "elsewhere", Key: "one", Body: []byte(`2`)})
	if err != nil || got.Duplicate {
		t.Fatalf("the same key on another subject gave %+v, %v", got, err)
	}

	must(t, f.stream.Purge(t.Context()))
	f.stores("one", `1`, true, 1)
	f.stores("many", `[1,2,3]`, true, 2, 3, 4)
	f.refuses("many", `[1,2,4]`, refusal.Invalid, "another body")
}

func TestAKeyIsFreeAfterTheDuplicateWindow(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true, Duplicates: 200 * time.Millisecond})
	f.stores("k", `[1,2]`, false, 1, 2)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		got, err := f.send("k", `[1,2]`)
		must(t, err)
		if !got.Duplicate {
			if !slices.Equal(got.IDs, []uint64{3, 4}) {
				t.Fatalf("got %v: the retries stored something", got.IDs)
			}
			return
		}
	}
	t.Fatal("the key was never freed")
}

func TestMoreBatchesThanTheStreamTakesAtOnce(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true, Storage: jetstream.MemoryStorage},
		func(o *server.Options) { o.JetStreamLimits.MaxBatchInflightPerStream = 2 })
	ids := make([][]uint64, 60)
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() {
			got, err := f.send("", "[1,2,"+strconv.Itoa(i)+"]")
			if err != nil {
				t.Error(err)
				return
			}
			if m, err := f.stream.GetMsg(t.Context(), got.IDs[2]); err != nil || string(m.Data) != strconv.Itoa(i) {
				t.Errorf("the ids %v are not those of batch %d (%v)", got.IDs, i, err)
			}
			ids[i] = got.IDs
		})
	}
	wg.Wait()
	if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(ids...)))); len(all) != 180 || f.last() != 180 {
		t.Fatalf("%d ids were given out, and %d stored; want 180", len(all), f.last())
	}
}

func TestAStreamWithNoRoomForABatch(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true, Storage: jetstream.MemoryStorage},
		func(o *server.Options) { o.JetStreamLimits.MaxBatchTimeout = time.Hour })
	for range 50 {
		batch, err := jetstreamext.NewBatchPublisher(f.js)
		must(t, err)
		must(t, batch.Add("orders", nil))
	}
	f.refuses("", `[1,2]`, refusal.Unavailable, "batches in flight")
	f.stores("", `1`, false, 1)
}

func TestAStreamWithoutAtomicBatches(t *testing.T) {
	f := start(t, jetstream.StreamConfig{})
	f.refuses("", `[1,2]`, refusal.Invalid, "allow_atomic")
	f.stores("k", `[1]`, false, 1)
	f.stores("k", `1`, true, 1)
}

func TestTheServersOwnLimitsAreNamed(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true, MaxMsgSize: 1000},
		func(o *server.Options) { o.MaxPayload, o.JetStreamLimits.MaxBatchSize = 4000, 3 })
	text := func(n int) string { return `"` + strings.Repeat("x", n-2) + `"` }
	f.stores("", text(1000), false, 1)
	f.refuses("", text(1001), refusal.TooLarge, "max_msg_size")
	f.refuses("", "[1,"+text(1000)+",3]", refusal.TooLarge, "index 1: it is larger than the stream's max_msg_size")
	f.refuses("", "[1,"+text(4000)+",3]", refusal.TooLarge, "index 1: the message is larger than the NATS server's max_payload")
	f.refuses("", "[1,2,3,4]", refusal.TooLarge, "max_batch_size")
	f.refuses("", "[1,2,3,4,5,6]", refusal.TooLarge, "max_batch_size")
}

func TestCheckSeesEachMessageAtItsStoredSize(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true})
	var checked []int64
	f.opts.Check = func(_, _ string, header map[string][]string, body []byte) error {
		checked = append(checked, sizeOf(&nats.Msg{Header: header, Data: body}))
		return nil
	}
	f.stores("", `1`, false, 1)
	f.stores("a", `1`, false, 2)
	f.stores("b", `[1,2,3]`, false, 3, 4, 5)
	for i, want := range checked {
		m, _, err := f.Publisher.stream.Next(t.Context(), uint64(i+1), "")
		must(t, err)
		if got := sizeOf(&nats.Msg{Header: m.Header, Data: m.Body}); got != want {
			t.Errorf("message %d was checked at %d bytes, and stored at %d", i+1, want, got)
		}
	}
}

func TestAMissingStreamIsUnavailable(t *testing.T) {
	f := start(t, jetstream.StreamConfig{AllowAtomicPublish: true})
	must(t, f.js.DeleteStream(t.Context(), "S"))
	for _, body := range []string{`1`, `[1,2]`} {
		if _, err := f.send("", body); !strings.Contains(refusal.From(err).Reason, "nothing was stored") {
			t.Errorf("%s gave %v", body, err)
		}
	}
}
