package auth

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/jetbridge/jetbridge/internal/charset"
)

// maxAnswerBytes bounds what the app or the identity provider may answer.
const maxAnswerBytes = 1 << 20

// newClient returns a client that follows no redirect. A redirect could send a
// credential to, or fetch keys from, an address that nobody configured.
func newClient(connections int) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = connections, connections
	transport.MaxResponseHeaderBytes = maxAnswerBytes
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// exchange makes one request for JSON. Its error leaves out the address, which may hold a secret.
func exchange(client *http.Client, req *http.Request) (status int, body []byte, err error) {
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "jetbridge")
	resp, err := client.Do(req)
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return 0, nil, err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes+1)); err != nil {
		return 0, nil, err
	}
	if len(body) > maxAnswerBytes {
		return 0, nil, fmt.Errorf("its answer is longer than %d bytes", maxAnswerBytes)
	}
	return resp.StatusCode, charset.ToUTF8(body), nil
}
