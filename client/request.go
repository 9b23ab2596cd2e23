package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// maxAttempts bounds the attempts of one call. The pauses between them total about a second.
const maxAttempts = 5

type request struct {
	path   string
	params url.Values
	header http.Header
	// body makes the request a POST.
	body []byte
	// unsafeToRepeat is true if the request must not be repeated after it may have had an effect.
	unsafeToRepeat bool
}

// requestFor addresses a target under a route. The subject is a parameter, because proxies rewrite paths.
func requestFor(route, target string) (request, error) {
	topic, subj, hasSubject := subject.CutTarget(target)
	if err := subject.CheckTopic(topic); err != nil {
		return request{}, fmt.Errorf("the target %.80q: %w", target, err)
	}
	r := request{path: route + "/" + topic, params: url.Values{}, header: http.Header{}}
	if hasSubject {
		r.params.Set("subject", subj)
	}
	return r, nil
}

// call makes a request and decodes its answer. It retries failures that may pass.
func (c *Client) call(ctx context.Context, r request, answer any) error {
	retries := c.newRetries()
	for attempt := 1; ; attempt++ {
		t, err := c.credential.get(ctx)
		if err == nil {
			err = c.fetch(ctx, r, t, answer)
		}
		if err == nil {
			return nil
		}
		refusal, refused := errors.AsType[*Error](err)
		hadNoEffect := t == nil || refused && !refusal.Temporary() // Without a token, nothing was sent.
		if attempt == maxAttempts || r.unsafeToRepeat && !hadNoEffect || !retries.worthwhile(err, t) || retries.wait(ctx) != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
}

func (c *Client) fetch(ctx context.Context, r request, t *token, answer any) error {
	res, err := c.send(ctx, r, t)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return interruption{fmt.Errorf("the answer broke off: %w", err)}
	}
	if err := json.Unmarshal(body, answer); err != nil {
		return notABridge(err)
	}
	return nil
}

// send returns a response with the status 200, or else an error.
func (c *Client) send(ctx context.Context, r request, t *token) (*http.Response, error) {
	authorization, err := t.header()
	if err != nil {
		return nil, err
	}
	method := http.MethodGet
	if r.body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, c.addressOf(r).String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, r.header)
	maps.Copy(req.Header, authorization)
	res, err := c.opts.HTTPClient.Do(req)
	if err != nil {
		return nil, interruption{err}
	}
	if res.StatusCode == http.StatusOK {
		return res, nil
	}
	return nil, refusalIn(res)
}

func (c *Client) addressOf(r request) *url.URL {
	address := c.base.JoinPath(r.path)
	address.RawQuery = r.params.Encode()
	return address
}

// refusalIn returns the error for a failed request or WebSocket handshake, and closes the response.
func refusalIn(res *http.Response) error {
	defer res.Body.Close()
	if res.StatusCode == http.StatusOK {
		return notABridge("it does not open a WebSocket")
	}
	var problem struct{ Code, Detail string }
	_ = json.NewDecoder(io.LimitReader(res.Body, 64<<10)).Decode(&problem) // A proxy's page leaves it empty.
	return &Error{Status: res.StatusCode, Code: problem.Code, Detail: cmp.Or(problem.Detail, http.StatusText(res.StatusCode))}
}

// isHeaderValue catches what net/http would refuse with an error that looks like a lost connection.
func isHeaderValue(s string) bool {
	return !strings.ContainsFunc(s, unicode.IsControl)
}
