package jetstream_test

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/bridge"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/jetstream"
)

func TestAManagedStreamGainsSubjectsAndLosesNone(t *testing.T) {
	server, _, r := following(t, jetstream.Options{SubjectPrefix: "app", MaxAge: time.Minute, FirstIDFromClock: true})
	r.awaitLog("app.t app.t.>")
	r.awaitLog("under 24h")
	first := streamOf(t, server).CachedInfo().Config.FirstSeq
	if since := time.Since(time.UnixMicro(int64(first))); since < 0 || since > time.Hour {
		t.Errorf("the first id is %d", first)
	}

	follow(t, server.Connect(t), jetstream.Options{SubjectPrefix: "app", MaxAge: 48 * time.Hour, MaxMsgs: 9}, "u").awaitAttached()
	cfg := streamOf(t, server).CachedInfo().Config
	if !slices.Equal(cfg.Subjects, []string{"app.t", "app.t.>", "app.u", "app.u.>"}) || cfg.MaxAge != 48*time.Hour || cfg.MaxMsgs != 9 ||
		cfg.FirstSeq != first || cfg.Duplicates != 2*time.Minute || cfg.MaxMsgSize != 8<<20 || !cfg.AllowAtomicPublish {
		t.Fatalf("got %+v", cfg)
	}

	cfg.Subjects = cfg.Subjects[2:] // as when two bridges update at once
	_, err := manager(t, server).UpdateStream(t.Context(), cfg)
	ok(t, err)
	stream := streamOf(t, server)
	rig.Eventually(t, "the subjects to be restored", func() bool {
		info, err := stream.Info(t.Context())
		return err == nil && len(info.Config.Subjects) == 4 && info.Config.MaxMsgs == 9
	})
}

func TestANewStreamStartsFromTheClockByDefault(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	log, err := jetstream.New(server.Connect(t), jetstream.Options{})
	ok(t, err)
	b, err := bridge.New(log, bridge.Options{Topics: []bridge.Topic{{Name: "t"}}})
	ok(t, err)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- b.Run(ctx) }()
	rig.Eventually(t, "the bridge to be ready", func() bool { return b.Ready() == nil })
	first := streamOf(t, server).CachedInfo().Config.FirstSeq
	if since := time.Since(time.UnixMicro(int64(first))); since < 0 || since > time.Hour {
		t.Errorf("the first id is %d", first)
	}
	stop()
	ok(t, <-done)
}

func TestAnAdoptedStreamIsWaitedForAndNeverChanged(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	r := follow(t, server.Connect(t), jetstream.Options{Adopt: true, MaxMsgs: 1, SubjectPrefix: "app"}, "t", "u")
	r.awaitLog("does not exist")
	stream, err := manager(t, server).CreateStream(t.Context(), natsjs.StreamConfig{Name: "JETBRIDGE", Subjects: []string{"app.t.*", "other"}, AllowDirect: true})
	ok(t, err)
	r.awaitLog("topic=u")
	producer := rig.Connect(t, server.URL())
	producer.Publish("other", "x")
	producer.Publish("app.t.1", "x")
	r.expect("1", "2")
	if r.messages[0].Subject != "" || r.messages[1].Subject != "t.1" || strings.Contains(r.logs.String(), "topic=t") {
		t.Errorf("got %+v and %s", r.messages, &r.logs)
	}
	if now := streamOf(t, server).CachedInfo().Config; !reflect.DeepEqual(now, stream.CachedInfo().Config) {
		t.Errorf("changed to %+v", now)
	}
}

func TestWhatOnlyAPersonCanMendEndsStartUp(t *testing.T) {
	for fix, c := range map[string]struct {
		existing natsjs.StreamConfig
		opts     jetstream.Options
	}{
		"stream.manage":      {natsjs.StreamConfig{Name: "JETBRIDGE"}, jetstream.Options{}},
		"subject_prefix":     {natsjs.StreamConfig{Name: "OTHER", Subjects: []string{"t.*"}}, jetstream.Options{}},
		"stream.replicas":    {natsjs.StreamConfig{Name: "OTHER"}, jetstream.Options{Replicas: 3}},
		"stream.max_bytes":   {natsjs.StreamConfig{Name: "OTHER"}, jetstream.Options{MaxBytes: 1 << 60}},
		"--allow-direct":     {natsjs.StreamConfig{Name: "JETBRIDGE"}, jetstream.Options{Adopt: true}},
		"--retention limits": {natsjs.StreamConfig{Name: "JETBRIDGE", Retention: natsjs.WorkQueuePolicy, AllowDirect: true}, jetstream.Options{Adopt: true}},
	} {
		t.Run(fix, func(t *testing.T) {
			t.Parallel()
			server := natstest.Start(t)
			_, err := manager(t, server).CreateStream(t.Context(), c.existing)
			ok(t, err)
			select {
			case err = <-follow(t, server.Connect(t), c.opts, "t").done:
			case <-time.After(rig.Patience):
			}
			if err == nil || !strings.Contains(err.Error(), fix) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestADomain(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, func(o *server.Options) { o.JetStreamDomain = "hub" })
	r := follow(t, s.Connect(t), jetstream.Options{Domain: "hub"}, "t")
	r.awaitAttached()
	rig.Connect(t, s.URL()).PublishMany("t", "x", 2)
	r.expect("1", "2")
	if page, err := r.log.Read(t.Context(), 0, 2); err != nil || len(page.Messages) != 2 {
		t.Errorf("read %+v, %v", page, err)
	}
}

func TestANameThatWouldChangeARequestSubjectIsRefused(t *testing.T) {
	nc := natstest.Start(t).Connect(t)
	for _, opts := range []jetstream.Options{{Name: "a.b"}, {Name: "a b"}, {Name: ">"}, {SubjectPrefix: "a.*"}} {
		if _, err := jetstream.New(nc, opts); err == nil {
			t.Errorf("accepted %+v", opts)
		}
	}
}

func TestAServerWithoutJetStreamIsNamed(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, func(o *server.Options) { o.JetStream = false })
	follow(t, s.Connect(t), jetstream.Options{}, "t").awaitLog("-js")
}
