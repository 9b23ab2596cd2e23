package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

var stateBinary = flag.String("state-binary", "", "run the state's benchmarks with this jetbridge, such as an earlier release")

func startBridgeToMeasure(b *testing.B, natsURL, settings string) *rig.Bridge {
	bridge := rig.NewBridge(b, natsURL, settings)
	bridge.WithoutRace()
	bridge.Args[0] = cmp.Or(*stateBinary, bridge.Args[0])
	bridge.Start()
	return bridge
}

// BenchmarkState runs the binary as it ships against a nats-server of its own, which
// syncs every 2 minutes. Run it with -benchtime 1x: each case is one whole run.
func BenchmarkState(b *testing.B) {
	for _, c := range []struct {
		name                         string
		changes, entities, perSecond int
	}{
		{"paced", 400_000, 10_000, 20_000},
		{"updates", 400_000, 10_000, 0},
		{"new-100k", 100_000, 100_000, 0},
		{"new-1M", 1_000_000, 1_000_000, 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			nats := rig.StartNATS(b)
			settings := statefulOrders
			if c.entities == 100_000 {
				settings += "limits: {max_state_bytes: 64MiB}\n" // Stalled readers can then use up the memory for answers.
			}
			bridge := startBridgeToMeasure(b, nats.URL, settings)
			cpu := func() float64 { return bridge.Metric("process_cpu_seconds_total") }
			timed := func(unit string, do func()) {
				began, used := time.Now(), cpu()
				do()
				b.ReportMetric(time.Since(began).Seconds(), unit+"-s")
				b.ReportMetric(cpu()-used, unit+"-cpu-s")
			}

			timed("fold", func() {
				began := time.Now()
				lag := publishStateChanges(b, bridge, c.changes, c.entities, c.perSecond)
				published := time.Now()
				bridge.WaitMetric("jetbridge_position", float64(c.changes))
				bridge.WaitMetric(stateLagMetric, 0)
				b.ReportMetric(float64(c.changes)/time.Since(began).Seconds(), "changes/s")
				b.ReportMetric(time.Since(published).Seconds(), "behind-s")
				b.ReportMetric(lag, "max-lag")
			})
			b.ReportMetric(bridge.Metric(`jetbridge_state_bytes{topic="orders"}`)/(1<<20), "counted-MiB")

			bridge.Stop()
			began := time.Now()
			bridge.Start()
			readState(b, bridge, "orders/0")
			b.ReportMetric(time.Since(began).Seconds(), "load-s")
			b.ReportMetric(cpu(), "load-cpu-s")
			b.ReportMetric(bridge.Metric("process_resident_memory_bytes")/(1<<20), "rss-MiB")

			var reads []time.Duration
			for i := range 101 {
				began := time.Now()
				if r := bridge.Get("/state/orders/" + strconv.Itoa(i%(c.entities/100))); r.Status != http.StatusOK {
					b.Fatal(r.Body)
				}
				reads = append(reads, time.Since(began))
			}
			slices.Sort(reads)
			b.ReportMetric(reads[50].Seconds()*1000, "subject-ms")
			timed("whole", func() {
				r, err := http.Get(bridge.URL + "/state/orders")
				if err != nil {
					b.Fatal(err)
				}
				defer r.Body.Close()
				if _, err := io.Copy(io.Discard, r.Body); err != nil {
					b.Fatal(err)
				}
			})
			if got := readState(b, bridge, "orders"); !got.Complete || len(got.Events) != c.entities {
				b.Fatalf("got %d entities, complete %v", len(got.Events), got.Complete)
			}
			if c.entities >= 100_000 {
				measureStateBesideLargeReads(b, bridge)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkStateErasures has four callers erase subjects from a large state, spread over one
// bridge or two, while a reader on each bridge asks for one subject again and again.
func BenchmarkStateErasures(b *testing.B) {
	const entities, callers, erasuresEach = 150_000, 4, 7
	for _, count := range []int{1, 2} {
		b.Run(fmt.Sprint(count, "-bridges"), func(b *testing.B) {
			nats := rig.StartNATS(b)
			var bridges []*rig.Bridge
			for range count {
				bridges = append(bridges, startBridgeToMeasure(b, nats.URL, statefulOrders))
			}
			cpu := func() (seconds float64) {
				for _, bridge := range bridges {
					seconds += bridge.Metric("process_cpu_seconds_total")
				}
				return seconds
			}
			publishStateChanges(b, bridges[0], entities, entities, 0)
			for _, bridge := range bridges {
				readState(b, bridge, "orders/0")
				bridge.WaitMetric(stateLagMetric, 0)
			}

			var erasing, reading sync.WaitGroup
			var failed atomic.Int64
			var done atomic.Bool
			longestReads, began, used := make([]time.Duration, count), time.Now(), cpu()
			for i, bridge := range bridges {
				reading.Go(func() {
					for ; !done.Load(); time.Sleep(20 * time.Millisecond) {
						asked := time.Now()
						if r, err := bridge.Try("GET", "/state/orders/0", ""); err != nil || r.Status != http.StatusOK {
							failed.Add(1)
						}
						longestReads[i] = max(longestReads[i], time.Since(asked))
					}
				})
			}
			for caller := range callers {
				erasing.Go(func() {
					bridge := bridges[caller%count]
					for i := range erasuresEach {
						body := fmt.Sprintf(`{"topic":"orders","subject":"%d"}`, 1+caller*erasuresEach+i)
						if r, err := bridge.Try("POST", "/admin/erase", body, asBearer(bridge.Key)...); err != nil || r.Status != http.StatusNoContent {
							failed.Add(1)
						}
					}
				})
			}
			erasing.Wait()
			done.Store(true)
			reading.Wait()
			b.ReportMetric(time.Since(began).Seconds(), "erase-s")
			b.ReportMetric(cpu()-used, "erase-cpu-s")
			b.ReportMetric(slices.Max(longestReads).Seconds()*1000, "longest-read-ms")
			b.ReportMetric(float64(failed.Load()), "failed")
			b.ReportMetric(0, "ns/op")
			if got := readState(b, bridges[count-1], "orders"); failed.Load() == 0 && (!got.Complete || len(got.Events) != entities-100*callers*erasuresEach) {
				b.Fatalf("got %d entities, complete %v", len(got.Events), got.Complete)
			}
		})
	}
}

// measureStateBesideLargeReads times the reads of one subject while other readers ask for the whole,
// changing topic: first while those are served, then once stalled readers have used up the memory for answers.
func measureStateBesideLargeReads(b *testing.B, bridge *rig.Bridge) {
	const rounds = 50
	var served, refused, refusals []time.Duration
	for i := range rounds {
		bridge.Publish("orders.0", rig.Insert("0", strconv.Itoa(i)))
		var whole *http.Response
		var err error
		var took time.Duration
		done := make(chan struct{})
		go func() {
			defer close(done)
			began := time.Now()
			whole, err = http.Get(bridge.URL + "/state/orders") //nolint:bodyclose // It stays open, unread, until the cleanup.
			took = time.Since(began)
		}()
		time.Sleep(2 * time.Millisecond) // The whole topic is asked for first.
		began := time.Now()
		readState(b, bridge, "orders/1")
		small := time.Since(began)
		if <-done; err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { whole.Body.Close() })
		if whole.StatusCode == http.StatusOK {
			served = append(served, small)
		} else {
			refused, refusals = append(refused, small), append(refusals, took)
		}
	}
	for unit, times := range map[string][]time.Duration{"subject-beside-whole-ms": served, "subject-beside-refusal-ms": refused, "refusal-ms": refusals} {
		if len(times) == 0 {
			b.Fatalf("there is nothing to measure for %s", unit)
		}
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, unit)
	}
}

// publishStateChanges spreads the entities over subjects of 100, and returns the
// most ids by which the stored state was seen to be behind the producer.
func publishStateChanges(b *testing.B, bridge *rig.Bridge, changes, entities, perSecond int) (maxLag float64) {
	const window = 1000
	js, began := bridge.Producer().JS, time.Now()
	for sent := 0; sent < changes; {
		acks := make([]jetstream.PubAckFuture, window)
		for i := range acks {
			entity := sent % entities
			body := rig.Insert(strconv.Itoa(entity), fmt.Sprintf(`{"status":"paid","total":%d,"currency":"EUR"}`, sent))
			var err error
			if acks[i], err = js.PublishAsync("orders."+strconv.Itoa(entity/100), []byte(body)); err != nil {
				b.Fatal(err)
			}
			sent++
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				b.Fatal(err)
			}
		}
		if sent%(10*window) == 0 {
			maxLag = max(maxLag, float64(sent)-bridge.Metric("jetbridge_position")+bridge.Metric(stateLagMetric))
		}
		if perSecond > 0 {
			time.Sleep(time.Until(began.Add(time.Duration(sent) * time.Second / time.Duration(perSecond))))
		}
	}
	return maxLag
}
