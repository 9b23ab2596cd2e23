package e2e

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

const everyFeatureSecret = "a-secret-of-at-least-thirty-two-bytes"

// everyFeature uses all that the bridge asks of NATS.
const everyFeature = `
auth: {jwt: {secret: ` + everyFeatureSecret + `}}
topics: [{name: orders, reach: consented, state: true}]
limits: {cache_bytes: 1KiB}
`

// bearerFor mints a token for an identity, and returns it as a header.
func bearerFor(t *testing.T, b *rig.Bridge, identity string) []string {
	t.Helper()
	mint := rig.NewProcess(t, rig.Binary(t), "token", "--config", filepath.Join(b.Dir, "jetbridge.yaml"), "--sub", identity)
	mint.Env = b.Env
	mint.Launch()
	if code := mint.Wait(); code != 0 {
		t.Fatalf("token exits with %d", code)
	}
	return []string{"Authorization", "Bearer " + strings.TrimSpace(mint.Output())}
}

// useEveryFeature grants, publishes, replays, reads state, restarts, spends a DPoP proof and revokes.
func useEveryFeature(t *testing.T, b *rig.Bridge) {
	t.Helper()
	ann := bearerFor(t, b, "ann")
	admin := func(path, body string) {
		t.Helper()
		if r := b.Keyed("POST", path, body); r.Status != http.StatusNoContent {
			t.Fatalf("%s: %d %s", path, r.Status, r.Body)
		}
	}
	publish := func(body string, header ...string) []uint64 {
		t.Helper()
		var stored struct{ IDs []uint64 }
		b.Keyed("POST", "/publish/orders/42", body, header...).Decode(t, &stored)
		return stored.IDs
	}
	const grant = `{"identity":"ann","topic":"orders","subject":"42"}`
	admin("/admin/grant", grant)

	batch := "[" + rig.Insert("a", "1") + "," + rig.Insert("b", textOf(2000)) + "]"
	ids := publish(batch, "Idempotency-Key", "once")
	if again := publish(batch, "Idempotency-Key", "once"); !slices.Equal(again, ids) {
		t.Fatalf("a retry got the ids %v, not %v", again, ids)
	}
	ids = append(ids, publish(rig.Insert("c", textOf(2000)))...)
	admin("/admin/state/orders/complete", "")

	if code := b.Stop(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	b.Env = append(b.Env, "JETBRIDGE_STREAM_MAX_AGE=100h") // so that it updates the stream
	b.Start()
	var state struct{ Events []struct{ ID uint64 } }
	if b.Get("/state/orders/42", ann...).Decode(t, &state); len(state.Events) != len(ids) {
		t.Fatalf("the state has %+v, want %v", state.Events, ids)
	}
	s := b.Dial("topic=orders:42&since=0", ann...)
	s.Expect("subscribed")
	s.ExpectEvents(ids...)
	if b.Metric("jetbridge_log_reads_total") == 0 {
		t.Error("the replay did not come from the stream")
	}
	b.Get("/head", boundBearer(t, b.URL+"/head")...).Decode(t, new(any))
	admin("/admin/revoke", grant)
	s.Expect("unsubscribed")
	var status struct{ Messages int }
	if b.Keyed("GET", "/admin/status", "").Decode(t, &status); status.Messages != len(ids) {
		t.Errorf("the status counts %d messages, want %d", status.Messages, len(ids))
	}
}

// boundBearer returns the headers of a GET with a DPoP-bound token.
func boundBearer(t *testing.T, url string) []string {
	t.Helper()
	encode := base64.RawURLEncoding.EncodeToString
	sign := func(header, claims string, signature func([]byte) []byte) string {
		input := encode([]byte(header)) + "." + encode([]byte(claims))
		return input + "." + encode(signature([]byte(input)))
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	jwk, now := fmt.Sprintf(`{"crv":"Ed25519","kty":"OKP","x":%q}`, encode(public)), time.Now().Unix()
	thumbprint := sha256.Sum256([]byte(jwk))
	token := sign(`{"alg":"HS256"}`, fmt.Sprintf(`{"sub":"bob","exp":%d,"cnf":{"jkt":%q}}`, now+600, encode(thumbprint[:])), func(input []byte) []byte {
		mac := hmac.New(sha256.New, []byte(everyFeatureSecret))
		mac.Write(input)
		return mac.Sum(nil)
	})
	hash := sha256.Sum256([]byte(token))
	proof := sign(`{"typ":"dpop+jwt","alg":"EdDSA","jwk":`+jwk+`}`, fmt.Sprintf(`{"jti":"1","htm":"GET","htu":%q,"iat":%d,"ath":%q}`, url, now, encode(hash[:])),
		func(input []byte) []byte { return ed25519.Sign(private, input) })
	return []string{"Authorization", "DPoP " + token, "DPoP", proof}
}
