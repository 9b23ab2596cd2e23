package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwk"
	"github.com/lestrrat-go/jwx/v3/jws"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/refusal"
)

const (
	// keysMaxAge is how long a key that the provider withdrew goes on working.
	keysMaxAge  = 5 * time.Minute
	keysTimeout = 3 * time.Second
	// Anyone can send a token that names an unknown key, so fetches are rate-limited.
	keysEvery = 5 * time.Second
	keysBurst = 3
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

func newProvider(opts JWTOptions, log *slog.Logger) (*provider, error) {
	if _, ok := httpURL(opts.JWKSURL); !ok {
		return nil, errors.New("auth.jwt.jwks_url must be an http or https address")
	}
	if opts.Issuer == "" || opts.Audience == "" {
		return nil, errors.New("auth.jwt.jwks_url needs issuer and audience, or tokens meant for the provider's other apps would pass")
	}
	return &provider{url: opts.JWKSURL, client: newClient(1), log: log, limiter: rate.NewLimiter(rate.Every(keysEvery), keysBurst)}, nil
}

// verify returns the payload of a token that one of the provider's keys signed.
//
// The token's key may be newer than the cache. So the key counts as unknown only
// after a fetch that this call began. Without one the caller is told to try again.
func (p *provider) verify(ctx context.Context, text string, header jws.Headers) ([]byte, error) {
	id, _ := header.KeyID()
	// The second result says whether the cache has the token's key. For a token
	// that names no key, only a matching signature shows that.
	verifyCached := func() ([]byte, bool) {
		keys := p.cached(id)
		payload, ok := verifySignature(text, header, keys)
		return payload, ok || id != "" && len(keys) > 0
	}
	payload, known := verifyCached()
	fetched, failed := false, false
	if !known || p.outdated() {
		fetched, failed = p.refresh(ctx, !known)
		payload, known = verifyCached()
	}
	switch {
	case payload != nil:
		return payload, nil
	case known:
		return nil, errSignature
	case failed:
		return nil, refusal.New(refusal.Unavailable, "the identity provider's keys cannot be fetched; try again")
	case !fetched:
		return nil, refusal.New(refusal.Unavailable, "the token's key is not known yet; try again")
	}
	return nil, unauthorized("the token's key is not among the identity provider's usable keys")
}

// cached returns the keys with the id, or all keys for a token that names none.
func (p *provider) cached(id string) []key {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.keys), func(k key) bool { return id != "" && k.id != id })
}

func (p *provider) outdated() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.lastTry) > keysMaxAge
}

// refresh fetches the keys, unless the rate limit is reached or a fetch is in
// progress. With wait set, it waits for that other fetch. It reports whether this
// call made a fetch, and whether the latest fetch failed.
func (p *provider) refresh(ctx context.Context, wait bool) (fetched, failed bool) {
	p.mu.Lock()
	other := p.fetching
	if fetched = other == nil && p.limiter.Allow(); fetched {
		p.fetching = make(chan struct{})
	}
	p.mu.Unlock()

	switch {
	case fetched:
		// Other callers wait for this fetch, so it goes on if its own caller leaves.
		p.store(p.fetch(context.WithoutCancel(ctx)))
	case other != nil && wait:
		<-other
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return fetched, p.failed
}

// store records the result of the fetch in progress.
func (p *provider) store(set jwk.Set, err error) {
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
