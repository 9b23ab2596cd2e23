//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

// These scenarios read a long stream on a server that has just been restarted. Event n
// has id n+1 and goes to channel (n-1) mod archiveChannels. The channel "quiet" has the
// first id and the last.

const (
	archiveEvents, archiveChannels = 1_000_000, 10_000
	// nearBehind is how far behind the reader of a short resume is.
	nearBehind = 5000
	streamName = "JETBRIDGE"
)

var (
	nearSeconds  = figure{"near_s", "seconds for a reader 5,000 behind", false}
	stateSeconds = figure{"state_s", "seconds for a small /state", false}
)

// archives keeps a data directory for each binary and number of events, so that each is written once.
type archives struct {
	sync.Mutex
	dir string
}

// openArchive stops the run's server, and starts it again on a copy of the archive.
func openArchive(r *run) (*jetbridge, error) {
	r.archives.Lock()
	defer r.archives.Unlock()
	t, s := r.target.(*jetbridge), r.server
	r.channels = min(archiveChannels, r.events)
	data, archive := filepath.Join(s.dir, "data"), filepath.Join(r.archives.dir, fmt.Sprintf("archive-%s-%d", filepath.Base(s.bin), r.events))
	_, missing := os.Stat(archive)
	if missing != nil {
		if err := fillArchive(r, t); err != nil {
			return nil, err
		}
	}
	t.close()
	if err := s.shutDown(); err != nil {
		return nil, err
	}
	if missing != nil {
		if err := os.CopyFS(archive, os.DirFS(data)); err != nil {
			return nil, err
		}
	} else if err := errors.Join(os.RemoveAll(data), os.CopyFS(data, os.DirFS(archive))); err != nil {
		return nil, err
	}
	if err := t.start(r.ctx, s); err != nil {
		return nil, err
	}
	return t, readState(r, t) // It answers once the state has been loaded.
}

func fillArchive(r *run, t *jetbridge) error {
	quiet := func(n int) error { return t.publish(r.ctx, []event{{"quiet", payload(n)}}) }
	if err := errors.Join(quiet(1), r.publish(1, r.events)); err != nil {
		return err
	}
	if _, err := t.js.Publish(r.ctx, "small", payload(1)); err != nil {
		return err
	}
	if err := errors.Join(quiet(2), readState(r, t)); err != nil {
		return err
	}
	// At a restart NATS reads the messages in its duplicate window, and so indexes their blocks.
	// With a short window the archive behaves like an old stream, however recently it was written.
	stream, err := t.js.Stream(r.ctx, streamName)
	if err != nil {
		return err
	}
	cfg := stream.CachedInfo().Config
	cfg.Duplicates = 100 * time.Millisecond
	_, err = t.js.UpdateStream(r.ctx, cfg)
	return err
}

func readState(r *run, t *jetbridge) error {
	body, err := request(r.ctx, http.MethodGet, "http://"+t.addr+"/state/small", nil)
	if err == nil && !contains(body, numberKey+"1,") {
		err = fmt.Errorf("the state lacks its entity: %.200s", body)
	}
	return err
}

// resumeOne reads from a cursor until it has the events numbered first, first+step, ... last.
func resumeOne(r *run, s session, first, step, last int) error {
	ctx, done := context.WithCancelCause(r.ctx)
	defer done(nil)
	caughtUp := errors.New("caught up")
	c := &client{session: s, next: int64(first), step: int64(step), last: int64(last), subscribed: func() {}, finished: func() { done(caughtUp) }}
	if err := c.run(ctx); !errors.Is(context.Cause(ctx), caughtUp) {
		return fmt.Errorf("expecting event %d: %w", c.next, err)
	}
	return nil
}

// oneQuiet resumes the quiet channel from the beginning.
func oneQuiet(r *run) error {
	t, err := openArchive(r)
	if err != nil {
		return err
	}
	return r.meter(0, func() error { return resumeOne(r, t.session("quiet", &cursor{}), 1, 1, 2) })
}

// scatteredStart gives each subscriber a channel of its own, and a cursor just before one
// of its events. The cursors are spread evenly over the stream.
func scatteredStart(r *run, subscriber int) (first int) {
	return subscriber*(r.events/r.channels)/r.subs*r.channels + subscriber%r.channels + 1
}

func resumeScattered(r *run, t *jetbridge, mayBeTruncated bool) error {
	var crowd errgroup.Group
	for i := range r.subs {
		first := scatteredStart(r, i)
		s := t.session(r.channelOf(first), &cursor{offset: int64(first)}).(*jetbridgeSession)
		s.mayBeTruncated = mayBeTruncated
		crowd.Go(func() error { return resumeOne(r, s, first, r.channels, r.events) })
	}
	return crowd.Wait()
}

// scattered resumes many channels at once, each from its own cursor.
func scattered(r *run) error {
	t, err := openArchive(r)
	if err != nil {
		return err
	}
	return r.meter(0, func() error { return resumeScattered(r, t, false) })
}

// scatteredDeleted does the same after a message of another channel, half way along, was deleted.
func scatteredDeleted(r *run) error {
	t, err := openArchive(r)
	if err != nil {
		return err
	}
	stream, err := t.js.Stream(r.ctx, streamName)
	if err != nil {
		return err
	}
	if err := stream.DeleteMsg(r.ctx, uint64(max(r.events/r.channels/2, 1)*r.channels+1)); err != nil {
		return err
	}
	return r.meter(0, func() error { return resumeScattered(r, t, true) })
}

// shortReads times a short resume of the whole topic, and the median of nine small /state requests.
func shortReads(r *run, t *jetbridge) error {
	first := max(r.events-nearBehind, 0) + 1
	s := &jetbridgeSession{url: fmt.Sprintf("ws://%s/events?topic=bench&since=%d", t.addr, first)}
	began := time.Now()
	if err := resumeOne(r, s, first, 1, r.events); err != nil {
		return err
	}
	r.res[nearSeconds.key] = time.Since(began).Seconds()
	var times []float64
	for range 9 {
		if err := sleep(r.ctx, 20*time.Millisecond); err != nil {
			return err
		}
		began := time.Now()
		if err := readState(r, t); err != nil {
			return err
		}
		times = append(times, time.Since(began).Seconds())
	}
	slices.Sort(times)
	r.res[stateSeconds.key] = times[len(times)/2]
	return nil
}

func undisturbed(r *run) error {
	t, err := openArchive(r)
	if err != nil {
		return err
	}
	return r.meter(0, func() error { return shortReads(r, t) })
}

// besideCrowd makes the short reads while the scattered resumes are under way.
func besideCrowd(r *run) error {
	t, err := openArchive(r)
	if err != nil {
		return err
	}
	return r.meter(0, func() error {
		crowd := make(chan error, 1)
		go func() { crowd <- resumeScattered(r, t, false) }()
		if err := errors.Join(sleep(r.ctx, 100*time.Millisecond), shortReads(r, t)); err != nil {
			return err
		}
		if len(crowd) > 0 && r.events >= archiveEvents {
			return errors.Join(errors.New("the crowd had finished before the short reads had"), <-crowd)
		}
		return <-crowd
	})
}

// newest asks /history for the last 20 events of one channel.
func newest(r *run) error {
	t, err := openArchive(r)
	if err != nil {
		return err
	}
	want := min(20, r.events/r.channels)
	return r.meter(0, func() error {
		body, err := request(r.ctx, http.MethodGet, "http://"+t.addr+"/history/bench/"+r.channelOf(r.channels)+"?limit=20", nil)
		c := &client{session: &jetbridgeSession{}, step: int64(r.channels), last: int64(r.events), finished: func() {}}
		c.next = c.last - int64(want-1)*c.step
		if err = errors.Join(err, c.scan(body)); err == nil && c.next <= c.last {
			err = fmt.Errorf("the history lacks event %d", c.next)
		}
		return err
	})
}

// bareWhole reads the whole stream with nothing but Direct Get.
func bareWhole(r *run) error {
	return bare(r, func(nc *nats.Conn) error { return directGet(r, nc, "", 1, r.events+3) })
}

// bareScattered reads the events of scattered with nothing but filtered Direct Get.
func bareScattered(r *run) error {
	return bare(r, func(nc *nats.Conn) error {
		for i := range r.subs {
			first := scatteredStart(r, i)
			if err := directGet(r, nc, "bench."+r.channelOf(first), first+1, (r.events-first)/r.channels+1); err != nil {
				return err
			}
		}
		return nil
	})
}

// bare counts the reader's CPU time beside the server's, as the bridge is the reader in the other scenarios.
func bare(r *run, read func(*nats.Conn) error) error {
	t, err := openArchive(r)
	if err != nil {
		return err
	}
	err = r.meter(0, func() error { return read(t.js.Conn()) })
	r.res[cpuSeconds.key] += r.res["bench_cpu_s"]
	return err
}

// directGet reads count messages from a sequence on.
func directGet(r *run, nc *nats.Conn, filter string, from, count int) error {
	replies, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return err
	}
	defer replies.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	for count > 0 {
		batch := min(count, 1024)
		body := fmt.Appendf(nil, `{"seq":%d,"next_by_subj":%q,"batch":%d}`, from, filter, batch)
		if err := nc.PublishRequest("$JS.API.DIRECT.GET."+streamName, replies.Subject, body); err != nil {
			return err
		}
		for i := range batch + 1 { // The last reply ends the batch.
			m, err := replies.NextMsgWithContext(r.ctx)
			if err != nil {
				return err
			}
			if i < batch {
				if from, err = strconv.Atoi(m.Header.Get("Nats-Sequence")); err != nil {
					return fmt.Errorf("the batch ended early: %v", m.Header)
				}
			}
		}
		from, count = from+1, count-batch
	}
	return nil
}
