package auth

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/access"
	"github.com/jetbridge/jetbridge/internal/refusal"
)

// defaultConcurrency is the default of CallbackOptions.Concurrency.
const defaultConcurrency = 32

// CallbackOptions say where the app authenticates its own cookies and headers.
type CallbackOptions struct {
	URL string
	// Timeout limits a request, and separately the wait for a free slot. The default is 2 s.
	Timeout time.Duration
	// Concurrency limits the requests that the app has to answer at once, so that a
	// reconnect storm queues in the bridge. The default is 32.
	Concurrency int
	// Observe, if set, receives the duration of each request.
	Observe func(time.Duration)
}

type callback struct {
	CallbackOptions
	client          *http.Client
	slots           *semaphore.Weighted // one for each request in progress
	log             *slog.Logger
	failureWarnings rate.Sometimes
}

// user is the app's answer to the action "connect".
type user struct {
	Identity string         `json:"identity"`
	Roles    roles          `json:"role"`
	Grants   []string       `json:"grants"`
	Info     jsontext.Value `json:"info"`
}

// roles is a string or an array of strings in JSON.
type roles []string

// UnmarshalJSON implements [json.Unmarshaler].
func (r *roles) UnmarshalJSON(text []byte) error {
	if jsontext.Value(text).Kind() == '"' {
		*r = roles{""}
		return json.Unmarshal(text, &(*r)[0])
	}
	return json.Unmarshal(text, (*[]string)(r))
}

var errNotSignedIn = unauthorized("the app does not accept this session")

func newCallback(opts CallbackOptions, log *slog.Logger) (*callback, error) {
	if _, ok := httpURL(opts.URL); !ok {
		return nil, errors.New("auth.callback.url must be an http or https address")
	}
	opts.Concurrency = cmp.Or(opts.Concurrency, defaultConcurrency)
	opts.Timeout = cmp.Or(opts.Timeout, 2*time.Second)
	return &callback{
		CallbackOptions: opts, client: newClient(opts.Concurrency), slots: semaphore.NewWeighted(int64(opts.Concurrency)),
		log: log, failureWarnings: rate.Sometimes{Interval: 10 * time.Second},
	}, nil
}

// connect asks the app who is calling. It returns the zero Caller for a visitor who is not signed in.
func (c *callback) connect(ctx context.Context, l *access.Login) (access.Caller, error) {
	request := map[string]any{"action": "connect", "host": l.Host, "origin": nil, "remote_address": l.RemoteAddress}
	if l.Origin != "" {
		request["origin"] = l.Origin
	}
	answer, err := c.ask(ctx, l, request)
	switch {
	case err != nil || answer.status == http.StatusNoContent:
		return access.Caller{}, err
	case answer.status != http.StatusOK:
		return access.Caller{}, errNotSignedIn
	}
	var u user
	if err := json.Unmarshal(answer.body, &u); err != nil {
		return access.Caller{}, c.unavailable(fmt.Errorf("it answered 200, but %s", describeJSONError(err)))
	}
	if err := access.CheckIdentity(u.Identity); err != nil {
		return access.Caller{}, c.unavailable(fmt.Errorf("it answered 200, but %w", err))
	}
	return access.Caller{Identity: u.Identity, Credential: &access.Credential{
		Roles: u.Roles, Grants: u.Grants, Info: access.NewInfo(u.Info), Presented: answer.askedAt, AskedAt: answer.askedAt, Login: l,
	}}, nil
}

// Confirm implements [access.App].
func (c *callback) Confirm(ctx context.Context, caller access.Caller) (access.Caller, error) {
	was := caller.Credential.(*access.Credential)
	latest, err := c.connect(ctx, was.Login)
	if latest.Identity == "" {
		return caller, cmp.Or(err, errNotSignedIn)
	}
	latest.Credential.(*access.Credential).Presented = was.Presented
	return latest, nil
}

// Allow implements [access.App]. The holder of a token may come from any origin, so
// its credential has no cookie to pass on.
func (c *callback) Allow(ctx context.Context, caller access.Caller, topic, subject string) (bool, error) {
	request := map[string]any{"action": "subscribe", "identity": caller.Identity, "topic": topic, "subject": nil}
	if subject != "" {
		request["subject"] = subject
	}
	answer, err := c.ask(ctx, caller.Credential.(*access.Credential).Login, request)
	if err != nil || answer.status != http.StatusOK {
		return false, err
	}
	var decision struct {
		Allow bool `json:"allow"`
	}
	if err := json.Unmarshal(answer.body, &decision); err != nil {
		return false, c.unavailable(fmt.Errorf("it answered 200, but %s", describeJSONError(err)))
	}
	return decision.Allow, nil
}

// answer is the app's response. One that ask returns has the status 200, 204, 401 or 403.
type answer struct {
	status  int
	body    []byte
	askedAt time.Time
}

func (c *callback) ask(ctx context.Context, l *access.Login, request map[string]any) (answer, error) {
	queued, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if err := c.slots.Acquire(queued, 1); err != nil {
		return answer{}, c.failed(ctx, fmt.Errorf("it is still busy with %d other requests; see auth.callback.concurrency", c.Concurrency))
	}
	defer c.slots.Release(1)

	a, err := c.post(ctx, l, request)
	if err != nil {
		return answer{}, c.failed(ctx, err)
	}
	switch a.status {
	case http.StatusOK, http.StatusNoContent, http.StatusUnauthorized, http.StatusForbidden:
		return a, nil
	}
	return answer{}, c.unavailable(fmt.Errorf("it answered %d, not 200, 204, 401 or 403", a.status))
}

func (c *callback) post(ctx context.Context, l *access.Login, request map[string]any) (answer, error) {
	body, err := json.Marshal(request, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return answer{}, err
	}
	// The app keeps working on a request whose caller has disconnected, so the request
	// keeps its slot. Otherwise disconnecting would be a way around the limit.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	// A nil header is not sent, but it lets net/http repeat the request if the app had
	// just closed the idle connection.
	req.Header["Idempotency-Key"] = nil
	if l != nil && l.Cookie != "" {
		req.Header.Set("Cookie", l.Cookie)
	}
	if l != nil && l.Authorization != "" {
		req.Header.Set("Authorization", l.Authorization)
	}
	a := answer{askedAt: time.Now()}
	a.status, a.body, err = exchange(c.client, req)
	if c.Observe != nil {
		c.Observe(time.Since(a.askedAt))
	}
	return a, err
}

var errCallback = refusal.New(refusal.Unavailable, "the app's auth callback gave no usable answer; try again")

// failed is like [callback.unavailable], but logs nothing if the caller has disconnected.
func (c *callback) failed(ctx context.Context, cause error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return errCallback
	}
	return c.unavailable(cause)
}

// unavailable logs the cause, and tells the caller only to retry.
func (c *callback) unavailable(cause error) error {
	c.failureWarnings.Do(func() { c.log.Warn("auth.callback failed, so callers are told to try again", "error", cause) })
	return errCallback
}
