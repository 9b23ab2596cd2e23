package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Batch is what one call publishes. Its messages are stored all or none, and a browser's stores show them together.
type Batch struct {
	// Messages are encoded as JSON. [Insert], [Update] and [Delete] make those of the State Protocol.
	Messages []any
	// IdempotencyKey makes the batch safe to send again. Only with one does Publish retry after a failure that may have stored it.
	IdempotencyKey string
	// Audience, unless nil, lists the only identities that may read the messages. The bridge refuses an empty list.
	Audience []string
}

// Receipt says that a batch is stored.
type Receipt struct {
	IDs []uint64
	// Duplicate is true if an earlier request with the same IdempotencyKey stored it.
	Duplicate bool
}

// Publish stores messages under a target. The client's token must be an API key that may publish.
func (c *Client) Publish(ctx context.Context, target string, b Batch) (Receipt, error) {
	r, err := requestFor("publish", target)
	if err != nil {
		return Receipt{}, err
	}
	if len(b.Messages) == 0 {
		return Receipt{}, errors.New("the batch has no messages")
	}
	if r.body, err = marshal(b.Messages); err != nil {
		return Receipt{}, fmt.Errorf("the batch's messages: %w", err)
	}
	if !isHeaderValue(b.IdempotencyKey) {
		return Receipt{}, errors.New("the IdempotencyKey has a line break or another control character")
	}
	r.header.Set("Content-Type", "application/json")
	if r.unsafeToRepeat = b.IdempotencyKey == ""; !r.unsafeToRepeat {
		r.header.Set("Idempotency-Key", b.IdempotencyKey)
	}
	if b.Audience != nil {
		escaped := make([]string, len(b.Audience))
		for i, identity := range b.Audience {
			escaped[i] = url.PathEscape(identity)
		}
		r.header.Set("Jetbridge-Audience", strings.Join(escaped, ","))
	}
	var receipt Receipt
	if err := c.call(ctx, r, &receipt); err != nil {
		return Receipt{}, err
	}
	if len(receipt.IDs) != len(b.Messages) {
		return Receipt{}, notABridge("it lacks the messages' ids")
	}
	return receipt, nil
}

// Insert returns the message that adds an entity.
func Insert(entityType, key string, value any) any { return change("insert", entityType, key, &value) }

// Update returns the message that replaces an entity, or adds it.
func Update(entityType, key string, value any) any { return change("update", entityType, key, &value) }

// Delete returns the message that removes an entity.
func Delete(entityType, key string) any { return change("delete", entityType, key, nil) }

func change(operation, entityType, key string, value *any) any {
	return struct {
		Type    string            `json:"type"`
		Key     string            `json:"key"`
		Value   *any              `json:"value,omitempty"`
		Headers map[string]string `json:"headers"`
	}{entityType, key, value, map[string]string{"operation": operation}}
}

// marshal is [json.Marshal], but leaves <, > and & as they are.
func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(b.Bytes()), err
}
