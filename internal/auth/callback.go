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
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/jetbridge/jetbridge/internal/port"
)

// maxCalls bounds the requests that the app has to answer at once, so that a
// reconnect storm queues here.
const maxCalls = 32

// CallbackOptions say where the app judges its own cookies and headers.
type CallbackOptions struct {
	URL string
	// Timeout bounds a request, and separately the wait for its turn. The default is 2 s.
	Timeout time.Duration
	// Observe, if set, receives the duration of each request.
	Observe func(time.Duration)
}

type callback struct {
	CallbackOptions
	client  *http.Client
	calls   *semaphore.Weighted
	log     *slog.Logger
	logging rate.Sometimes
}

// login is the headers by which the app knows its user.
type login struct{ cookie, authorization string }

// user is the app's answer to connect.
type user struct {
	Identity string   `json:"identity"`
	Role     string   `json:"role"`
	Grants   []string `json:"grants"`
}

var errNotSignedIn = unauthorized("the app does not accept this session")

func newCallback(opts CallbackOptions, log *slog.Logger) (*callback, error) {
	if _, ok := httpURL(opts.URL); !ok {
		return nil, errors.New("auth.callback.url must be an http or https address")
	}
	opts.Timeout = cmp.Or(opts.Timeout, 2*time.Second)
	return &callback{
		CallbackOptions: opts, client: newClient(maxCalls), calls: semaphore.NewWeighted(maxCalls),
		log: log, logging: rate.Sometimes{Interval: 10 * time.Second},
	}, nil
}

// connect returns the user, or nil for a visitor who is not signed in.
func (c *callback) connect(ctx context.Context, l login) (*user, time.Time, error) {
	answer, err := c.ask(ctx, l, map[string]any{"action": "connect"})
	switch {
	case err != nil:
		return nil, time.Time{}, err
	case answer.status == http.StatusNoContent:
		return nil, answer.asked, nil
	case answer.status != http.StatusOK:
		return nil, time.Time{}, errNotSignedIn
	}
	var u user
	if err := json.Unmarshal(answer.body, &u); err != nil {
		return nil, time.Time{}, c.unavailable(fmt.Errorf("it answered 200, but %s", jsonFault(err)))
	}
	if err := CheckIdentity(u.Identity); err != nil {
		return nil, time.Time{}, c.unavailable(fmt.Errorf("it answered 200, but %w", err))
	}
	return &u, answer.asked, nil
}

// subscribe reports whether the app grants the subject, or the whole topic.
func (c *callback) subscribe(ctx context.Context, l login, identity string, f port.Filter) (bool, error) {
	question := map[string]any{"action": "subscribe", "identity": identity, "topic": f.Topic, "subject": nil}
	if !f.WholeTopic() {
		question["subject"] = f.Subject
	}
	answer, err := c.ask(ctx, l, question)
	if err != nil || answer.status != http.StatusOK {
		return false, err
	}
	var verdict struct {
		Allow bool `json:"allow"`
	}
	if err := json.Unmarshal(answer.body, &verdict); err != nil {
		return false, c.unavailable(fmt.Errorf("it answered 200, but %s", jsonFault(err)))
	}
	return verdict.Allow, nil
}

// answer has one of the statuses that mean something: 200, 204, 401 or 403.
type answer struct {
	status int
	body   []byte
	asked  time.Time
}

func (c *callback) ask(ctx context.Context, l login, question map[string]any) (answer, error) {
	queued, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if err := c.calls.Acquire(queued, 1); err != nil {
		return answer{}, c.gaveUp(ctx, fmt.Errorf("it is still busy with %d other requests", maxCalls))
	}
	defer c.calls.Release(1)

	a, err := c.post(ctx, l, question)
	if err != nil {
		return answer{}, c.gaveUp(ctx, err)
	}
	switch a.status {
	case http.StatusOK, http.StatusNoContent, http.StatusUnauthorized, http.StatusForbidden:
		return a, nil
	}
	return answer{}, c.unavailable(fmt.Errorf("it answered %d, not 200, 204, 401 or 403", a.status))
}

func (c *callback) post(ctx context.Context, l login, question map[string]any) (answer, error) {
	body, err := json.Marshal(question, json.Deterministic(true))
	if err != nil {
		return answer{}, err
	}
	// The app goes on working on a request whose caller hung up, so the request
	// keeps its turn: otherwise hanging up would be a way around maxCalls.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	// An empty key is not sent. It lets net/http ask again when the app had just
	// closed the idle connection.
	req.Header["Idempotency-Key"] = nil
	if l.cookie != "" {
		req.Header.Set("Cookie", l.cookie)
	}
	if l.authorization != "" {
		req.Header.Set("Authorization", l.authorization)
	}
	a := answer{asked: time.Now()}
	a.status, a.body, err = exchange(c.client, req)
	if c.Observe != nil {
		c.Observe(time.Since(a.asked))
	}
	return a, err
}

var errCallback = port.Refuse(port.Unavailable, "the app's auth callback gave no usable answer; try again")

// gaveUp does not blame the app in the log for a caller who left.
func (c *callback) gaveUp(ctx context.Context, cause error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return errCallback
	}
	return c.unavailable(cause)
}

// unavailable tells the operator why, and the caller only to come back.
func (c *callback) unavailable(cause error) error {
	c.logging.Do(func() { c.log.Warn("auth.callback failed, so callers are told to try again", "error", cause) })
	return errCallback
}
