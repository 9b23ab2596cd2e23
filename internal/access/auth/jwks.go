package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

const (
	// keysMaxAge is how long after the last fetch, even a failed one, a new token prompts another.
	keysMaxAge  = 5 * time.Minute
	keysTimeout = 3 * time.Second
	// Anyone can send a token that names an unknown key, so fetches are rate-limited.
	fetchEvery = 5 * time.Second
	fetchBurst = 3
	// minRecheckAge is the least time since the last fetch before a recheck may fetch the keys.
	minRecheckAge = time.Second
)

// provider caches an identity provider's key set. The library's cache is not used:
// it does not fetch again for an unknown key, and blocks if the provider is down at start-up.
type provider struct {
	url     string
	client  *http.Client
	log     *slog.Logger
	limiter *rate.Limiter

	mu       sync.Mutex
	keys     []key
	unusable []string      // what was last logged about the keys that cannot be used
	lastTry  time.Time     // when the last fetch ended
	failed   bool          // whether the last fetch failed
	fetching chan struct{} // closed when the fetch in progress ends
}

// CheckJWKSURL reports why keys must not be fetched from an address. The error continues
// a sentence that starts with the setting's key.
func CheckJWKSURL(text string) error {
	u, ok := httpURL(text)
	if !ok {
		return errors.New("must be an address such as https://login.example/.well-known/jwks.json")
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "http" && !ip.IsLoopback() && !strings.EqualFold(u.Hostname(), "localhost") {
		return errors.New("must start with https:// unless its host is this machine, as anyone on the path could add a key of their own; or save the keys in auth.jwt.public_key_file")
	}
	return nil
}

func newProvider(opts JWTOptions, log *slog.Logger) (*provider, error) {
	if err := CheckJWKSURL(opts.JWKSURL); err != nil {
		return nil, fmt.Errorf("auth.jwt.jwks_url %w", err)
	}
	if opts.Issuer == "" || opts.Audience == "" {
		return nil, errors.New("auth.jwt.jwks_url needs issuer and audience, or tokens meant for the provider's other apps would pass")
	}
	return &provider{url: opts.JWKSURL, client: newClient(1), log: log, limiter: rate.NewLimiter(rate.Every(fetchEvery), fetchBurst)}, nil
}

// verify returns the payload of a token that one of the provider's keys signed, and that key.
//
// The token's key may be newer than the cache. So the key counts as unknown only
// after a fetch that this call began. Without such a fetch the client is told to try again.
func (p *provider) verify(ctx context.Context, text string, header jws.Headers) ([]byte, access.Signer, error) {
	id, _ := header.KeyID()
	// The last result says whether the cache has the token's key. For a token
	// that names no key, only a matching signature shows that.
	verifyCached := func() ([]byte, *key, bool) {
		keys := p.cached(id)
		payload, signedBy := verifySignature(text, header, keys)
		return payload, signedBy, signedBy != nil || id != "" && len(keys) > 0
	}
	payload, signedBy, known := verifyCached()
	fetched, failed := false, false
	if !known || p.olderThan(keysMaxAge) {
		fetched, failed = p.refresh(ctx, !known, p.limiter.Allow)
		payload, signedBy, known = verifyCached()
	}
	switch {
	case signedBy != nil:
		return payload, providerKey{p, signedBy.thumbprint}, nil
	case known:
		return nil, nil, errSignature
	case failed:
		return nil, nil, refusal.New(refusal.Unavailable, "the identity provider's keys cannot be fetched; try again")
	case !fetched:
		return nil, nil, refusal.New(refusal.Unavailable, "the token's key is not known yet; try again")
	}
	return nil, nil, unauthorized("the token's key is not among the identity provider's usable keys")
}

// providerKey is the key that signed an accepted token.
type providerKey struct {
	provider   *provider
	thumbprint string
}

// Confirm implements [access.Signer]. While the provider is down, the keys already known stay in use.
func (k providerKey) Confirm(ctx context.Context, maxAge time.Duration) error {
	p := k.provider
	p.refresh(ctx, true, func() bool { return time.Since(p.lastTry) > max(maxAge, minRecheckAge) })
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(p.keys, func(published key) bool { return published.thumbprint == k.thumbprint }) {
		return unauthorized("the identity provider has removed the token's key")
	}
	return nil
}

// cached returns the keys with the id, or all keys for a token that names none.
func (p *provider) cached(id string) []key {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.keys), func(k key) bool { return id != "" && k.id != id })
}

func (p *provider) olderThan(age time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.lastTry) > age
}

// refresh fetches the keys if due returns true. It calls due under the lock. If a fetch is already
// in progress, it starts no other, and waits for that one if wait is set. It reports whether this
// call made a fetch, and whether the latest fetch failed.
func (p *provider) refresh(ctx context.Context, wait bool, due func() bool) (fetched, failed bool) {
	p.mu.Lock()
	inProgress := p.fetching
	if fetched = inProgress == nil && due(); fetched {
		p.fetching = make(chan struct{})
	}
	p.mu.Unlock()

	switch {
	case fetched:
		// Other callers wait for this fetch, so it goes on if its own caller leaves.
		p.finishFetch(p.fetch(context.WithoutCancel(ctx)))
	case inProgress != nil && wait:
		<-inProgress
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return fetched, p.failed
}

// finishFetch records the result of the fetch in progress.
func (p *provider) finishFetch(set jwk.Set, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastTry, p.failed = time.Now(), err != nil
	close(p.fetching)
	p.fetching = nil
	if err != nil {
		p.log.Warn("cannot fetch auth.jwt.jwks_url; the keys already known stay in use", "error", err)
		return
	}
	keys, unusable := publicKeys(set)
	if len(keys) == 0 {
		unusable = append(unusable, "the set has no public key for signatures")
	}
	if len(unusable) > 0 && !slices.Equal(unusable, p.unusable) {
		p.log.Warn("auth.jwt.jwks_url has keys that cannot be used; tokens signed with them are refused", "keys", unusable)
	}
	p.keys, p.unusable = keys, unusable
}

func (p *provider) fetch(ctx context.Context) (jwk.Set, error) {
	ctx, cancel := context.WithTimeout(ctx, keysTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url, nil)
	if err != nil {
		return nil, err
	}
	status, body, err := exchange(p.client, req)
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, fmt.Errorf("it answered %d, not 200", status)
	}
	set, err := jwk.Parse(body, jwk.WithStrictKeySetParsing(false))
	if err != nil {
		return nil, errors.New("its answer is not a JSON Web Key Set")
	}
	return set, nil
}
