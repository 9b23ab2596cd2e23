package config

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func orPanic[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func loadSecret(secret string) error {
	_, err := load("", []string{"JETBRIDGE_AUTH_JWT_SECRET=" + secret})
	return err
}

func TestAPublicKeyIsNoSecret(t *testing.T) {
	t.Parallel()
	rsaKey := orPanic(rsa.GenerateKey(rand.Reader, 1024))
	ecKey := orPanic(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	edKey, _, _ := ed25519.GenerateKey(rand.Reader)
	b64 := base64.StdEncoding.EncodeToString
	ssh := b64([]byte("\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20" + string(edKey)))
	jwk := `{"kty": "OKP", "crv": "Ed25519", "x": "` + base64.RawURLEncoding.EncodeToString(edKey) + `"}`
	forms := []string{"ssh-ed25519 " + ssh + " me@laptop", ssh, jwk, `{"keys":[` + jwk + `]}`, strconv.Quote(jwk), b64([]byte(jwk))}
	for _, block := range []*pem.Block{
		{Type: "PUBLIC KEY", Bytes: orPanic(x509.MarshalPKIXPublicKey(rsaKey.Public()))},
		{Type: "PUBLIC KEY", Bytes: orPanic(x509.MarshalPKIXPublicKey(ecKey.Public()))},
		{Type: "PUBLIC KEY", Bytes: orPanic(x509.MarshalPKIXPublicKey(edKey))},
		{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&rsaKey.PublicKey)},
		{Type: "CERTIFICATE", Bytes: orPanic(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, ecKey.Public(), ecKey))},
	} {
		text := string(pem.EncodeToMemory(block))
		body := strings.Split(text, "-----")[2]
		forms = append(forms, text, crlf(text), strconv.Quote(text), strings.ReplaceAll(text, "\n", " "), b64([]byte(text)),
			body, strconv.Quote(body), b64(block.Bytes), base64.RawURLEncoding.EncodeToString(block.Bytes), hex.EncodeToString(block.Bytes))
	}
	for _, form := range forms {
		t.Run("", func(t *testing.T) {
			t.Log(form)
			wantError(t, loadSecret(form), "auth.jwt.secret is a public key", "auth.jwt.public_key_file")
		})
	}

	private := orPanic(x509.MarshalPKCS8PrivateKey(ecKey))
	for _, secret := range []string{
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), b64(private), b64(x509.MarshalPKCS1PrivateKey(rsaKey)),
		strings.Replace(jwk, "{", `{"d":"abc",`, 1), `{"kty":"oct","k":"` + secret32 + `"}`, "this is not a public key or a certificate",
	} {
		if err := loadSecret(secret); err != nil {
			t.Errorf("%s: %v", secret, err)
		}
	}
	rapid.Check(t, func(rt *rapid.T) {
		random := rapid.SliceOfN(rapid.Byte(), 32, 64).Draw(rt, "random")
		for _, secret := range []string{hex.EncodeToString(random), b64(random)} {
			if err := loadSecret(secret); err != nil {
				rt.Fatal(err)
			}
		}
	})
}

// Whatever punctuation a password holds, the URL either means what was written or is
// refused with the fix, and the fix works.
func TestARawPasswordInTheNATSURL(t *testing.T) {
	for _, punctuation := range "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~ " {
		for _, start := range []string{"12", "ab", ""} {
			password := start + string(punctuation) + "Zq7"
			for _, credential := range []string{"u:" + password, password} {
				raw := "nats://" + credential + "@host:4222"
				cfg, err := load("", []string{"JETBRIDGE_NATS_URL=nats://a:4222," + raw})
				if u, _ := url.Parse(raw); err == nil && punctuation != ',' && u != nil && u.Host == "host:4222" {
					continue
				}
				var said string
				if err != nil {
					said = err.Error()
				} else {
					said = strings.Join(cfg.Warnings, " ")
				}
				if !strings.Contains(said, "percent-encode") || strings.Contains(said, "Zq7") || err == nil && punctuation != ',' {
					t.Errorf("%s gave %q", raw, said)
				}
			}
			encoded := url.URL{Scheme: "wss", User: url.UserPassword("u", password), Host: "host", Path: "/nats"}
			address := strings.ReplaceAll(encoded.String(), ",", "%2C")
			if cfg, err := load("", []string{"JETBRIDGE_NATS_URL=" + address}); err != nil || cfg.Warnings != nil {
				t.Errorf("%s gave %v", address, err)
			}
		}
	}
}
