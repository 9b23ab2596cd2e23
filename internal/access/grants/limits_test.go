package grants

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetbridge/jetbridge/internal/subject"
	"github.com/jetbridge/jetbridge/internal/testing/natstest"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

func TestAProofIsRememberedBeyondTheServersDuplicateWindow(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t, func(o *server.Options) { o.JetStreamLimits.Duplicates = 100 * time.Millisecond }))
	if !must(a.Spend(t.Context(), "anna", "proof")) {
		t.Fatal("the first use was refused")
	}
	// The stream takes a third message once its duplicate check has forgotten the proof.
	proofs := must(a.js.Stream(t.Context(), a.proofsConfig.Name))
	rig.Eventually(t, "the duplicate window to pass", func() bool {
		if must(a.Spend(t.Context(), "anna", "proof")) {
			t.Fatal("a proof was accepted twice")
		}
		return must(proofs.Info(t.Context())).State.Msgs > 2
	})
}

func TestGrantsLeaveRoomForRevocationsUnderMaxBytes(t *testing.T) {
	t.Parallel()
	a := start(t, natstest.Start(t), func(s *Store) { s.accessConfig.MaxBytes = 10_000 })
	var err error
	for i := 0; err == nil; i++ {
		err = a.Grant(t.Context(), fmt.Sprint("user", i), subject.Filter{Topic: "orders"})
	}
	if !strings.Contains(err.Error(), "kept for revocations") {
		t.Errorf("got %v", err)
	}
	check(t, a.Revoke(t.Context(), "anna", subject.Filter{}))
}

func TestAMirrorOfTheRecordsIsNotRead(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	a := start(t, server)
	check(t, a.Revoke(t.Context(), "anna", subject.Filter{Topic: "orders"}))
	check(t, a.Grant(t.Context(), "ben", subject.Filter{Topic: "orders"}))
	// This mirror lacks the revocation.
	mirror := must(a.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "COPY", Mirror: &jetstream.StreamSource{Name: a.accessConfig.Name, OptStartSeq: 2}}))
	rig.Eventually(t, "the mirror to answer", func() bool {
		reply := must(a.nc.Request("$JS.API.DIRECT.GET."+a.accessConfig.Name, []byte(`{"seq":2}`), rig.Patience))
		return reply.Header.Get("Nats-Stream") == mirror.CachedInfo().Config.Name
	})
	for range 30 {
		if got := must(a.read(t.Context(), 1, 2)); len(got) != 2 {
			t.Fatalf("read %+v", got)
		}
	}
}
