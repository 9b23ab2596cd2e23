package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
)

// CheckSecret refuses an HMAC secret that others could guess or look up. The error
// continues a sentence that starts with the setting's key, and never repeats the secret.
func CheckSecret(secret string) error {
	switch {
	case isPublicKey(secret):
		return errors.New("is a public key or a certificate, so anyone could sign tokens with it; save the key as PEM and name that file in auth.jwt.public_key_file")
	case len(secret) < minSecretBytes:
		return fmt.Errorf("must be at least %d bytes; make one with: openssl rand -hex 32", minSecretBytes)
	}
	return nil
}

var (
	// These match PEM, a JWK and an SSH key, which is either text or binary.
	publicKeyText = regexp.MustCompile(`BEGIN [A-Z0-9 ]*(PUBLIC KEY|CERTIFICATE)|kty\W+(RSA|EC|OKP)\b|` +
		`(ssh-(rsa|dss|ed25519)|ecdsa-sha2-)\S*\s+AAAA|^\x00{3}[^\x00](ssh|ecdsa|sk)-`)
	privateKeyText = regexp.MustCompile(`PRIVATE KEY|"d\\?"\s*:`)
	// wrapping matches the quotes, padding and line breaks of base64 that was pasted into a variable.
	wrapping = regexp.MustCompile(`\\+[nr]|[\s"'=\\]`)
)

// isPublicKey recognizes a public key or a certificate, also under layers of hex or
// base64. Text that holds a private key is a real secret.
func isPublicKey(text string) bool {
	if privateKeyText.MatchString(text) {
		return false
	}
	if publicKeyText.MatchString(text) || isPublicDER([]byte(text)) {
		return true
	}
	bare := wrapping.ReplaceAllString(text, "")
	for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString} {
		if data, err := decode(bare); err == nil && len(data) > 0 {
			return isPublicKey(string(data))
		}
	}
	return false
}

// isPublicDER goes by structure, so that it also knows algorithms that crypto/x509 lacks.
func isPublicDER(der []byte) bool {
	var key struct {
		Algorithm pkix.AlgorithmIdentifier
		Key       asn1.BitString
	}
	var certificate struct {
		Body      asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
		Signature asn1.BitString
	}
	_, keyErr := asn1.Unmarshal(der, &key)
	_, certificateErr := asn1.Unmarshal(der, &certificate)
	_, rsaErr := x509.ParsePKCS1PublicKey(der)
	return keyErr == nil || certificateErr == nil || rsaErr == nil
}
