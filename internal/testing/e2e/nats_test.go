package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
	"github.com/jetbridge/jetbridge/internal/web/httpapi"
)

const natsSecret = "the-nats-secret"

// wantDelivery publishes through the bridge, so that the test needs no NATS credentials of its own.
func wantDelivery(t *testing.T, b *rig.Bridge) {
	t.Helper()
	s := b.Dial("topic=orders")
	s.Expect("subscribed")
	var stored struct{ IDs []uint64 }
	b.Keyed("POST", "/publish/orders", rig.Insert("k", "1")).Decode(t, &stored)
	s.ExpectEvents(stored.IDs[0])
}

func TestTheBridgeWaitsForNATSAndSaysWhy(t *testing.T) {
	t.Parallel()
	server := rig.NewNATS(t, `authorization { user: bridge, password: another }`)
	b := rig.NewBridge(t, "nats://bridge:"+natsSecret+"@"+server.Address, rig.Orders)
	b.Launch()
	b.WaitStatus("/healthz", 200)
	b.WaitLog("waiting for NATS")
	r := b.Get("/readyz")
	if r.WantProblem(t, 503); r.Header.Get("Retry-After") == "" {
		t.Error("a 503 lacks Retry-After")
	}
	b.Get("/head").WantProblem(t, 503)
	b.Dial("topic=orders").ExpectClose(1013)
	var status httpapi.Status
	if b.Keyed("GET", "/admin/status", "").Decode(t, &status); status.Ready || b.Metric("jetbridge_ready") != 0 {
		t.Error("the bridge shows as ready")
	}

	server.Start()
	b.WaitLog("NATS refuses the credentials")
	server.Kill()
	server.Args = append(server.Args, "--user", "bridge", "--pass", natsSecret)
	server.Start()
	b.WaitReady()
	wantDelivery(t, b)
	if strings.Contains(b.Log()+r.Body+b.Keyed("GET", "/metrics", "").Body, natsSecret) {
		t.Error("the password is in the log, an answer or the metrics")
	}
}

func TestASilentLinkIsGivenUpAndNothingStaleIsSentLater(t *testing.T) {
	t.Parallel()
	server := rig.StartNATS(t)
	b := rig.StartBridge(t, server.URL, rig.Orders)
	server.Pause()
	began := time.Now()
	b.WaitLog("lost the connection to NATS")
	took := time.Since(began)
	t.Logf("noticed after %v", took.Round(time.Millisecond))
	if took > 20*time.Second {
		t.Errorf("noticed only after %v", took)
	}
	b.Keyed("POST", "/publish/orders", rig.Insert("refused", "1")).WantProblem(t, 503)

	server.Resume()
	b.WaitReady()
	wantDelivery(t, b)
	if n := b.Metric("jetbridge_position"); n != 1 {
		t.Errorf("the stream holds %v messages: one that was refused was stored after all", n)
	}
}

type natsKey struct {
	nkeys.KeyPair
	public, seed string
}

func newNATSKey(t *testing.T, create func() (nkeys.KeyPair, error)) natsKey {
	t.Helper()
	pair, err := create()
	if err != nil {
		t.Fatal(err)
	}
	public, _ := pair.PublicKey()
	seed, _ := pair.Seed()
	return natsKey{pair, public, string(seed)}
}

// operatorMode returns a server's configuration, and a .creds file that it accepts.
func operatorMode(t *testing.T, user natsKey) (conf, creds string) {
	t.Helper()
	operator, system, account := newNATSKey(t, nkeys.CreateOperator), newNATSKey(t, nkeys.CreateAccount), newNATSKey(t, nkeys.CreateAccount)
	sign := func(claims jwt.Claims, by natsKey) string {
		token, err := claims.Encode(by.KeyPair)
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	claims := jwt.NewAccountClaims(account.public)
	claims.Limits.DiskStorage, claims.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
	conf = fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }",
		sign(jwt.NewOperatorClaims(operator.public), operator),
		system.public, sign(jwt.NewAccountClaims(system.public), operator), account.public, sign(claims, operator))
	file, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(user.public), account), []byte(user.seed))
	if err != nil {
		t.Fatal(err)
	}
	return conf, string(file)
}

func TestEveryWayToReachNATS(t *testing.T) {
	t.Parallel()
	user, cert := newNATSKey(t, nkeys.CreateUser), rig.NewCertificate(t)
	operatorConf, creds := operatorMode(t, user)
	asOnWindows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

	for name, way := range map[string]struct{ server, settings string }{
		"token":    {`authorization { token: "` + natsSecret + `" }`, "token: " + natsSecret},
		"password": {`authorization { user: bridge, password: "` + natsSecret + `" }`, "user: bridge, password: " + natsSecret},
		"nkey":     {`authorization { users: [{nkey: ` + user.public + `}] }`, "nkey_file: user.nk"},
		"creds":    {operatorConf, "creds_file: user.creds"},
		"mutual TLS": {
			`tls { cert_file: cert.pem, key_file: key.pem, ca_file: cert.pem, verify: true, timeout: 30 }`,
			"tls: {ca_file: cert.pem, cert_file: cert.pem, key_file: key.pem}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := rig.NewNATS(t, way.server)
			server.WriteFile("cert.pem", cert.CertPEM)
			server.WriteFile("key.pem", cert.KeyPEM)
			server.Start()
			if nc, err := nats.Connect(server.URL); err == nil {
				nc.Close()
				t.Fatal("the server lets anyone in")
			}

			b := rig.NewBridge(t, server.URL, rig.Orders+"log: {level: debug}\nnats: {"+way.settings+"}")
			for file, text := range map[string]string{"user.nk": user.seed + "\n", "user.creds": creds, "cert.pem": cert.CertPEM, "key.pem": cert.KeyPEM} {
				b.WriteFile(file, asOnWindows(text))
			}
			b.Start()
			wantDelivery(t, b)
			if log := b.Log(); strings.Contains(log, natsSecret) || strings.Contains(log, user.seed) {
				t.Error("a secret is in the log")
			}
		})
	}
}

func TestAJetStreamDomainIsReachedThroughALeafNode(t *testing.T) {
	t.Parallel()
	hub, leaf := hubAndLeaf(t)
	b := startBehindLeaf(t, hub, leaf, everyFeature)
	useEveryFeature(t, b)
	if info, err := rig.Connect(t, leaf.URL).JS.AccountInfo(t.Context()); err != nil || info.Streams != 0 {
		t.Errorf("the leaf's own JetStream was used: %+v (%v)", info, err)
	}
}
