package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lestrrat-go/jwx/v3/jwa"
	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
)

// key verifies signatures. A token may use only an algorithm that fits the key's type.
type key struct {
	id         string // the kid, if it has one
	algorithms []jwa.SignatureAlgorithm
	raw        any // a public key of package crypto, or a secret's bytes
	// thumbprint tells public keys apart (RFC 7638). A provider may reuse an id, or give none.
	thumbprint string
}

func secretKey(secret string) key {
	return key{algorithms: []jwa.SignatureAlgorithm{jwa.HS256(), jwa.HS384(), jwa.HS512()}, raw: []byte(secret)}
}

var curveAlgorithms = map[int]jwa.SignatureAlgorithm{256: jwa.ES256(), 384: jwa.ES384(), 521: jwa.ES512()}

var errNotForSignatures = errors.New(`its "use" is not "sig"`)

// publicKey accepts only a public key for signatures. It refuses a secret or a private
// key, because anyone who can read the key set could sign with it.
func publicKey(from jwk.Key) (key, error) {
	var k key
	if use, _ := from.KeyUsage(); use != "" && use != "sig" {
		return key{}, errNotForSignatures
	}
	if unparsed, ok := from.(jwk.UnsupportedKey); ok {
		return key{}, unparsed.Reason()
	}
	if err := jwk.Export(from, &k.raw); err != nil {
		return key{}, err
	}
	switch raw := k.raw.(type) {
	case *rsa.PublicKey:
		// A caller chooses its own DPoP key, and a larger one would take seconds to verify.
		if bits := raw.N.BitLen(); bits < 2048 || bits > 8192 {
			return key{}, fmt.Errorf("it is an RSA key of %d bits, not 2048 to 8192", bits)
		}
		k.algorithms = []jwa.SignatureAlgorithm{jwa.RS256(), jwa.RS384(), jwa.RS512(), jwa.PS256(), jwa.PS384(), jwa.PS512()}
	case *ecdsa.PublicKey:
		if algorithm, ok := curveAlgorithms[raw.Params().BitSize]; ok {
			k.algorithms = []jwa.SignatureAlgorithm{algorithm}
		}
	case ed25519.PublicKey:
		k.algorithms = []jwa.SignatureAlgorithm{jwa.EdDSA(), jwa.EdDSAEd25519()}
	default:
		return key{}, errors.New("it is not a public RSA, ECDSA or Ed25519 key")
	}
	if only, ok := from.Algorithm(); ok {
		k.algorithms = slices.DeleteFunc(k.algorithms, func(a jwa.SignatureAlgorithm) bool { return a.String() != only.String() })
	}
	if len(k.algorithms) == 0 {
		return key{}, errors.New(`its "alg" or curve is not one for signatures with this type of key`)
	}
	sum, err := from.Thumbprint(crypto.SHA256)
	if err != nil {
		return key{}, err
	}
	k.id, _ = from.KeyID()
	k.thumbprint = base64.RawURLEncoding.EncodeToString(sum)
	return k, nil
}

// publicKeys returns the usable keys of a set, and says what is wrong with each of
// the others. It skips keys for encryption, which some providers publish beside the rest.
func publicKeys(set jwk.Set) (keys []key, unusable []string) {
	for i := range set.Len() {
		from, _ := set.Key(i)
		switch k, err := publicKey(from); {
		case err == nil:
			keys = append(keys, k)
		case !errors.Is(err, errNotForSignatures):
			id, _ := from.KeyID()
			unusable = append(unusable, fmt.Sprintf("key %d (kid %.60q): %.200s", i+1, id, err))
		}
	}
	return keys, unusable
}

// pemKeys reads every key of a file, so that an old and a new one can overlap.
func pemKeys(text []byte) ([]key, error) {
	set, err := jwk.Parse(text, jwk.WithPEM(true))
	if err == nil {
		if keys, _ := publicKeys(set); len(keys) > 0 && len(keys) == set.Len() {
			return keys, nil
		}
	}
	return nil, errors.New("auth.jwt.public_key_file must hold only public keys in PEM (RSA of 2048 bits or more, ECDSA or Ed25519); make one with: openssl pkey -in private.pem -pubout")
}

// protectedHeader reads the header of a compact JWS, which nothing has verified yet.
func protectedHeader(text string) (jws.Headers, bool) {
	// The library verifies the decoded bytes, so it would accept several base64 encodings of one token.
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
	// crit lists extensions that the verifier must support, and the bridge supports none.
	return header, !header.Has(jws.CriticalKey)
}

var errSignature = unauthorized("the token's signature or algorithm does not match the bridge's key")

// verifySignature returns the payload and the key that signed it, or nil if none of the keys did.
func verifySignature(text string, header jws.Headers, keys []key) ([]byte, *key) {
	algorithm, _ := header.Algorithm()
	for i, k := range keys {
		if !slices.Contains(k.algorithms, algorithm) {
			continue
		}
		if payload, err := jws.Verify([]byte(text), jws.WithCompact(), jws.WithKey(algorithm, k.raw)); err == nil {
			return payload, &keys[i]
		}
	}
	return nil, nil
}
