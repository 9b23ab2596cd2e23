package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// get calls a route of the bridge at base, which is the flag --url. The bearer token may be empty.
func get(ctx context.Context, base, route string, query url.Values, bearer string) (status int, body []byte, _ error) {
	address, err := bridgeURL(base)
	if err != nil {
		return 0, nil, err
	}
	address.Path, address.RawQuery = address.Path+"/"+route, query.Encode()

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return 0, nil, err
	}
	if bearer = strings.TrimSpace(bearer); bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, fmt.Errorf("no bridge answers: %w; start one (jetbridge dev), or give its address and base_path with --url", err)
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return 0, nil, fmt.Errorf("the answer broke off: %w", err)
	}
	return response.StatusCode, body, nil
}

// decodeResponse reads a successful response into v, and turns a problem document into an error.
func decodeResponse(status int, body []byte, v any) error {
	if status != http.StatusOK {
		var problem struct{ Detail string }
		_ = json.Unmarshal(body, &problem) // The status is enough if there is no detail.
		return fmt.Errorf("the bridge answers %d: %s", status, printable(cmp.Or(problem.Detail, "check --url")))
	}
	if err := json.Unmarshal(body, v); err != nil {
		return fmt.Errorf("the answer is not a bridge's: %w; check --url", err)
	}
	return nil
}
