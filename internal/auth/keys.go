package auth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
)

// key verifies signatures. It decides the algorithm: a token only picks among
// those of the key's own kind.
type key struct {
	id         string
	algorithms []jwa.SignatureAlgorithm
	raw        any
}

func secretKey(secret string) key {
	return key{algorithms: []jwa.SignatureAlgorithm{jwa.HS256(), jwa.HS384(), jwa.HS512()}, raw: []byte(secret)}
}

var curveAlgorithms = map[int]jwa.SignatureAlgorithm{256: jwa.ES256(), 384: jwa.ES384(), 521: jwa.ES512()}

// publicKey accepts only a public key for signatures. A secret or a private key
// that others can read would let them sign.
func publicKey(from jwk.Key) (key, bool) {
	var k key
	if use, _ := from.KeyUsage(); use != "" && use != "sig" || jwk.Export(from, &k.raw) != nil {
		return key{}, false
	}
	switch raw := k.raw.(type) {
	case *rsa.PublicKey:
		// The upper bound keeps a caller's own DPoP key from costing seconds.
		if bits := raw.N.BitLen(); bits >= 2048 && bits <= 8192 {
			k.algorithms = []jwa.SignatureAlgorithm{jwa.RS256(), jwa.RS384(), jwa.RS512(), jwa.PS256(), jwa.PS384(), jwa.PS512()}
		}
	case *ecdsa.PublicKey:
		if algorithm, ok := curveAlgorithms[raw.Params().BitSize]; ok {
			k.algorithms = []jwa.SignatureAlgorithm{algorithm}
		}
	case ed25519.PublicKey:
		k.algorithms = []jwa.SignatureAlgorithm{jwa.EdDSA(), jwa.EdDSAEd25519()}
	}
	if only, ok := from.Algorithm(); ok {
		k.algorithms = slices.DeleteFunc(k.algorithms, func(a jwa.SignatureAlgorithm) bool { return a.String() != only.String() })
	}
	k.id, _ = from.KeyID()
	return k, len(k.algorithms) > 0
}

func publicKeys(set jwk.Set) []key {
	var keys []key
	for i := range set.Len() {
		from, _ := set.Key(i)
		if k, ok := publicKey(from); ok {
			keys = append(keys, k)
		}
	}
	return keys
}

// pemKeys reads every key of a file, so that an old and a new one can overlap.
func pemKeys(text []byte) ([]key, error) {
	set, err := jwk.Parse(text, jwk.WithPEM(true))
	if err == nil {
		if keys := publicKeys(set); len(keys) > 0 && len(keys) == set.Len() {
			return keys, nil
		}
	}
	return nil, errors.New("auth.jwt.public_key_file must hold only public keys in PEM (RSA of 2048 bits or more, ECDSA or Ed25519); make one with: openssl pkey -in private.pem -pubout")
}

// protectedHeader reads the header of a compact JWS, which nothing has verified yet.
func protectedHeader(text string) (jws.Headers, bool) {
	// The library verifies the decoded bytes, so it would take several spellings of one token.
	for part := range strings.SplitSeq(text, ".") {
		if raw, err := base64.RawURLEncoding.DecodeString(part); err != nil || base64.RawURLEncoding.EncodeToString(raw) != part {
			return nil, false
		}
	}
	message, err := jws.Parse([]byte(text), jws.WithCompact())
	if err != nil || len(message.Signatures()) != 1 {
		return nil, false
	}
	header := message.Signatures()[0].ProtectedHeaders()
	// The bridge knows no extension, and crit says that one must be known.
	return header, !header.Has(jws.CriticalKey)
}

// verifySignature returns the payload if one of the keys signed it.
func verifySignature(text string, header jws.Headers, keys []key) ([]byte, bool) {
	algorithm, _ := header.Algorithm()
	for _, k := range keys {
		if !slices.Contains(k.algorithms, algorithm) {
			continue
		}
		if payload, err := jws.Verify([]byte(text), jws.WithCompact(), jws.WithKey(algorithm, k.raw)); err == nil {
			return payload, true
		}
	}
	return nil, false
}
