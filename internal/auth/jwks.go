package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/lestrrat-go/jwx/v3/jwk"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/port"
)

const (
	// keysMaxAge is how long a key that the provider withdrew goes on working.
	keysMaxAge  = 5 * time.Minute
	keysTimeout = 3 * time.Second
	// Anyone can name an unknown key, so that must not become a request each time.
	keysEvery = 5 * time.Second
	keysBurst = 3
)

// provider caches an identity provider's key set. The library's cache does not
// serve here: it knows neither unknown keys nor a provider that is down at start-up.
type provider struct {
	url     string
	client  *http.Client
	log     *slog.Logger
	limiter *rate.Limiter

	mu       sync.Mutex
	keys     []key
	tried    time.Time
	failed   bool          // the last fetch did
	fetching chan struct{} // closed when the fetch under way ends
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

// keysFor returns the keys with the id, or all keys for a token that names none.
func (p *provider) keysFor(ctx context.Context, id string) ([]key, error) {
	p.mu.Lock()
	known := len(p.matching(id)) > 0
	wait := p.fetching
	refresh := wait == nil && (!known || time.Since(p.tried) > keysMaxAge) && p.limiter.Allow()
	if refresh {
		p.fetching = make(chan struct{})
	}
	p.mu.Unlock()

	switch {
	case refresh:
		// Others wait on this fetch, so it outlives its own caller.
		p.refresh(context.WithoutCancel(ctx))
	case wait != nil && !known:
		<-wait
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch keys := p.matching(id); {
	case len(keys) > 0:
		return keys, nil
	case p.failed:
		return nil, port.Refuse(port.Unavailable, "the identity provider's keys cannot be fetched; try again")
	}
	return nil, unauthorized("the token's key is not among the identity provider's")
}

func (p *provider) matching(id string) []key {
	var keys []key
	for _, k := range p.keys {
		if id == "" || k.id == id {
			keys = append(keys, k)
		}
	}
	return keys
}

func (p *provider) refresh(ctx context.Context) {
	keys, err := p.fetch(ctx)
	if err != nil {
		p.log.Warn("cannot fetch auth.jwt.jwks_url; the keys already known stay in use", "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.keys = keys
	}
	p.tried, p.failed = time.Now(), err != nil
	close(p.fetching)
	p.fetching = nil
}

func (p *provider) fetch(ctx context.Context) ([]key, error) {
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
	set, err := jwk.Parse(body, jwk.WithIgnoreParseError(true))
	if err != nil {
		return nil, errors.New("its answer is not a JSON Web Key Set")
	}
	return publicKeys(set), nil
}
