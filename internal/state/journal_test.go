package state

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/event"
)

const journalSubject = "_JETBRIDGE.S.state.orders"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDeletesLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	carts := func(o *Options) { o.Topics["carts"] = TopicOptions{} }
	w.publish(change{topic: "carts", op: "insert", key: "older than every compaction"})
	a := w.start(carts)
	w.publish(put("kept", "1", ""), control("kept", "snapshot-start"), put("kept", "2", ""))
	for i := range 500 {
		w.publish(put("s"+strconv.Itoa(i), "k", filler(i, 10<<10)), del("s"+strconv.Itoa(i), "k"))
	}
	w.stored()
	eventually(t, "the store has shrunk", func() bool { return w.stream().CachedInfo().State.Bytes < compactionSlack+1<<20 })
	if got := a.currentStats().Bytes; got > 1000 {
		t.Errorf("two small entities take %d bytes", got)
	}
	w.expire()
	w.publish(control("kept", "snapshot-end"))
	b := w.start(carts)
	b.exact("orders", "")
	b.exact("carts", "")
}

// The journal is cut after each message in turn, which is every point at which a
// writer can die: inside a record of many parts, inside a compaction, and at a large reset.
func TestEveryPrefixOfTheJournalLoadsExactly(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(o *server.Options) { o.MaxPayload = 200 << 10 })
	writer := w.newReplica().topics["orders"]
	defer writer.readers.Wait()
	defer func() { writer.stopTail() }()
	must(t, writer.sync(t.Context()))
	record := func(changes ...change) {
		for last := w.publish(changes...); writer.journal.last.Cursor < last; {
			if writer.backlog.first() == nil {
				writer.backlog.add(<-writer.stretches)
			}
			must(t, writer.writeChanges(t.Context()))
		}
	}
	record(puts("a", 100, 1500)...)
	record(puts("b", 100, 1500)...)
	record(control("a", "snapshot-start"), put("a", "large", filler(0, 120<<10)))
	must(t, writer.startCompaction(t.Context(), writer.journal.last.Base))
	record(control("a", "snapshot-end"), del("b", "7"))
	if writer.compaction == nil {
		t.Fatal("the compaction is too short to be cut")
	}
	for writer.compaction != nil {
		record(put("b", "8", "changed"))
	}
	record(control("b", "reset"))
	if writer.journal.last.Base == 1 {
		t.Fatal("the compaction did not move the base")
	}

	for last, err := range writer.keeper.store.messages(t.Context(), "orders", 2, writer.journal.last.seq) {
		must(t, err)
		loader := newTopic(writer.keeper, "orders")
		must(t, loader.load(t.Context(), last))
		loader.stopTail()
		loader.readers.Wait()
		got, complete := listed(loader.fold, "", nil)
		want := model(w.history(), "orders", "", loader.journal.last.Cursor)
		if loader.condition != sound || !complete || strings.Join(got, "") != strings.Join(want, "") {
			t.Fatalf("cut at %d: loaded %d entities as of %d, want %d", last.seq, len(got), loader.journal.last.Cursor, len(want))
		}
	}
}

func TestLoadingWhileWritersChangeIsExact(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.start()
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			w.publish(put(strconv.Itoa(i%3), strconv.Itoa(i%31), filler(i, 4<<10)), del(strconv.Itoa(i%3), strconv.Itoa(i%7)))
			if i%10 == 0 {
				time.Sleep(20 * time.Millisecond)
			}
		}
	})
	for round := range 2 {
		base := w.journalEnd().Base
		eventually(t, "a compaction has ended", func() bool { return w.journalEnd().Base > max(base, 1) })
		next := w.start()
		next.exact("orders", "")
		if round == 0 {
			old.crash()
		} else {
			old.stop()
		}
		old = next
	}
	old.exact("orders", "")
}

func TestRunningBridgesRepairTheStore(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*testing.T, *world){
		"deleted": func(t *testing.T, w *world) { must(t, w.js.DeleteStream(t.Context(), "S_STATE")) },
		"emptied": func(t *testing.T, w *world) { must(t, w.stream().Purge(t.Context())) },
		"beheaded": func(t *testing.T, w *world) {
			must(t, w.stream().Purge(t.Context(), jetstream.WithPurgeKeep(1)))
		},
		"rolled back": func(t *testing.T, w *world) { must(t, w.stream().DeleteMsg(t.Context(), w.journalEnd().seq)) },
		"written to by a stranger": func(t *testing.T, w *world) {
			_, err := w.js.Publish(t.Context(), journalSubject, []byte("hello"))
			must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			a, b := w.start(), w.start()
			w.publish(puts("a", 100, 6<<10)...)
			w.stored()
			a.exact("orders", "")
			b.exact("orders", "")
			w.expire()
			before := w.journalEnd().N
			harm(t, w)
			eventually(t, "the journal was begun anew", func() bool { return w.journalEnd().N > before })
			w.publish(del("a", "1"))
			a.exact("orders", "")
			b.exact("orders", "")
			w.stored()
			a.crash()
			b.crash()
			w.start().exact("orders", "")
		})
	}
}

// With allow_direct, which `nats stream add` sets, the client library reads from any
// replica, and gets no "stream not found" once the stream is gone.
func TestAStoreMadeByHandIsReadFromItsLeader(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, err := w.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S_STATE", Subjects: []string{"_JETBRIDGE.S.state.*"}, AllowDirect: true})
	must(t, err)
	direct, err := w.js.Conn().SubscribeSync("$JS.API.DIRECT.GET.>")
	must(t, err)
	must(t, w.js.Conn().Flush())
	a := w.start()
	w.publish(put("a", "1", ""))
	a.expect("", true, 1)
	must(t, w.js.Conn().Flush())
	if n, _, err := direct.Pending(); n > 0 || err != nil {
		t.Fatalf("%d reads could have been answered by a stale replica (%v)", n, err)
	}
	must(t, w.js.DeleteStream(t.Context(), "S_STATE"))
	a.expect("", true, 1)
}

func TestALostStoreIsAdmitted(t *testing.T) {
	t.Parallel()
	// harm gets the sequences of three records, each of which holds one insert.
	for name, c := range map[string]struct {
		harm    func(*testing.T, *world, []uint64)
		expired bool
		want    []uint64
	}{
		"deleted, with the events retained": {func(t *testing.T, w *world, _ []uint64) { must(t, w.js.DeleteStream(t.Context(), "S_STATE")) }, false, []uint64{1, 2, 3}},
		"deleted":                           {func(t *testing.T, w *world, _ []uint64) { must(t, w.js.DeleteStream(t.Context(), "S_STATE")) }, true, nil},
		"rolled back":                       {func(t *testing.T, w *world, seqs []uint64) { must(t, w.stream().DeleteMsg(t.Context(), seqs[2])) }, true, []uint64{1, 2}},
		"with a hole":                       {func(t *testing.T, w *world, seqs []uint64) { must(t, w.stream().DeleteMsg(t.Context(), seqs[1])) }, true, []uint64{1, 3}},
		"half restored": {func(t *testing.T, w *world, _ []uint64) {
			restorer := w.newReplica().topics["orders"]
			must(t, restorer.sync(t.Context()))
			must(t, restorer.restore(t.Context(), restorer.journal.last.seq))
			restorer.stopTail()
			restorer.readers.Wait()
		}, true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			a := w.start()
			var seqs []uint64
			for i := range 3 {
				w.publish(put("a", strconv.Itoa(i), ""))
				w.stored()
				seqs = append(seqs, w.journalEnd().seq)
			}
			a.crash()
			if c.expired {
				w.expire()
			}
			c.harm(t, w, seqs)
			w.start().expect("a", !c.expired, c.want...)
			w.start().expect("a", !c.expired, c.want...)
		})
	}
}

// These bytes were written by the first release, and must load in every later one.
func TestFormatOneLoads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.journalEnd()
	payload, err := base64.StdEncoding.DecodeString(formatOne)
	must(t, err)
	for _, data := range []string{
		`{"v":1,"n":1,"tag":"A"}` + "\n",
		`{"v":1,"n":2,"tag":"B","prev":"A","more":true,"base":1}` + "\n" + string(payload[:9]),
		`{"v":1,"n":3,"tag":"C","prev":"B","part":1,"base":1,"weight":16384,"epoch":"first","cursor":10}` + "\n" + string(payload[9:]),
	} {
		_, err := w.js.Publish(t.Context(), journalSubject, []byte(data))
		must(t, err)
	}
	w.publish(make([]change, 10)...)
	w.expire()
	a := w.start()
	a.expect("", false, 2, 6, 7)
	a.expect("a", false, 2)
	a.expect("b", true, 6, 7)
	a.expect("c", true)
	w.publish(del("a", "2"))
	a.expect("a", false)
}

func TestALargeJournalOfFormatOneIsRewritten(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.journalEnd()
	payload, err := base64.StdEncoding.DecodeString(formatOne)
	must(t, err)
	// With this weight, format 2 would not be compacted yet.
	line := `{"v":1,"n":1,"tag":"A","weight":` + strconv.Itoa(compactionSlack/2) + `,"epoch":"first","cursor":10}`
	_, err = w.js.Publish(t.Context(), journalSubject, append([]byte(line+"\n"), payload...))
	must(t, err)
	w.publish(append(make([]change, 10), put("b", "new", ""))...)
	a := w.start()
	eventually(t, "the base is past the old record", func() bool { return w.journalEnd().Base > 1 })
	a.stop()
	w.start().expect("", false, 2, 6, 7, 11)
}

const formatOne = `
Df+BAgEC/4IAAf+AAABIfwMBAQVlbnRyeQH/gAABBgECT3ABBgABB1N1YmplY3QBDAABA0tleQEMAAECSUQBBgABBUV2ZW50AQwAAQVXaG9sZQ
ECAAAA/gFh/4IADwEIAAEGAAEJAAEBAQFhARBn+MUDh/K/FvwojgapLgcaAQEBEnsiaWQiOjEsInRleHQiOiIifQABAQEBYQEQYRY1jFA+cMek
MR11DIaWXgECARJ7ImlkIjoyLCJ0ZXh0IjoiIn0AAQIBAWEBEGf4xQOH8r8W/CiOBqkuBxoBAwABAQEBYgEQ1EUrCUU9GqHspha/drf2NwEEAR
J7ImlkIjo0LCJ0ZXh0IjoiIn0AAQQBAWICBQABAQEBYgEQZ/jFA4fyvxb8KI4GqS4HGgEGARJ7ImlkIjo2LCJ0ZXh0IjoiIn0AAQEBAWIBEGEW
NYxQPnDHpDEddQyGll4BBwESeyJpZCI6NywidGV4dCI6IiJ9AAEFAQFiAggAAQMBAWQCCQABAQEBYQEQZT1UKsNdT2ci01zVPqq/NgEKARN7Im
lkIjoxMCwidGV4dCI6IiJ9AAEHAwoAAQoBAWMEAQA=`

// The file has a compacted, compressed journal of format 2, with null for each message that was
// purged. It must load in every later release.
func TestFormatTwoLoads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.journalEnd()
	text, err := os.ReadFile("testdata/journal-v2.json")
	must(t, err)
	var messages [][]byte
	must(t, json.Unmarshal(text, &messages))
	for _, data := range messages {
		_, err := w.js.Publish(t.Context(), journalSubject, data)
		must(t, err)
	}
	w.publish(put("a", "1", ""), put("a", "2", "new"), lost("b", ""), lost("b", "1"), lost("", ""),
		control("c", "reset"), put("c", "1", strings.Repeat("x", 20<<10)), control("c", "snapshot-start"), put("c", "2", ""), put("d", "1", ""))
	if got, want := w.journalEnd().position(), (event.Position{Epoch: "first", ID: 10, Proof: event.Proof{ID: 10, Stored: 10}}); got != want {
		t.Fatalf("the cursor is %+v", got)
	}
	w.change(func() { w.expired = 1 }) // The rejected message can still be read again.
	a := w.start()
	a.wantLosses(Losses{Topic: true, List: []Loss{{ID: 3, Subject: "b"}, {4, "b", true, "item", "1"}}})
	a.expect("", false, 1, 2, 7, 9, 10)
	a.exact("orders", "c")
	w.publish(control("c", "snapshot-end"))
	a.expect("c", true, 9)
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

func (l *logBuffer) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.buf.String(), text)
}

func TestAStoreThatCannotBeUsedIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]jetstream.StreamConfig{
		"upgrade jetbridge":         {Subjects: []string{"_JETBRIDGE.S.state.*"}},
		"belongs to something else": {Subjects: []string{journalSubject, "other"}},
		"take the limit off":        {Subjects: []string{"_JETBRIDGE.S.state.*"}, MaxMsgs: 10},
		"with limits retention":     {Subjects: []string{"_JETBRIDGE.S.state.*"}, Retention: jetstream.InterestPolicy},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			config.Name = "S_STATE"
			_, err := w.js.CreateStream(t.Context(), config)
			must(t, err)
			_, err = w.js.Publish(t.Context(), journalSubject, []byte(`{"v":3,"n":"something new"}`+"\n"))
			must(t, err)
			var log logBuffer
			a := w.start(func(o *Options) { o.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
			eventually(t, "the log says "+want, func() bool { return log.has(want) })
			a.stop()
			if n := w.stream().CachedInfo().State.LastSeq; n != 1 {
				t.Fatalf("the store was written to, up to %d", n)
			}
		})
	}
}
