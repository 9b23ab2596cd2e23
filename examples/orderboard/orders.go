package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// gone is the stage of an order that was served or cancelled. Its record stays, so
// that a late request cannot bring it back.
const gone = "gone"

var (
	errInvalid  = errors.New("an order needs a known stage, and an item of 1 to 80 characters")
	errOutdated = errors.New("someone else changed that order first")
	errBusy     = errors.New("the board is out of reach")
)

type order struct {
	Item   string `json:"item"`
	Stage  string `json:"stage"`
	Number int    `json:"number"`
	// Version counts the writes. A request names the version that it changes, or 0 to add an order.
	Version int `json:"version"`
}

type orderID struct{ shop, key string }

type write struct {
	orderID
	order
}

// orders stands in for two tables of a real app: the orders, and an outbox of
// the writes that the bridge has yet to hear of.
type orders struct {
	mu     sync.Mutex
	byID   map[orderID]order
	outbox chan write
}

func newOrders() *orders {
	return &orders{byID: map[orderID]order{}, outbox: make(chan write, 1000)}
}

// save stores the next version of an order. A request can be repeated safely.
func (o *orders) save(id orderID, next order) error {
	next.Item = strings.TrimSpace(next.Item)
	if next.Item == "" || utf8.RuneCountInString(next.Item) > 80 || !slices.Contains([]string{"new", "preparing", "ready", gone}, next.Stage) {
		return errInvalid
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	current, exists := o.byID[id]
	if exists && next.Version == 0 {
		return nil // The page chose the key, so this is a retry of the request that added it.
	}
	next.Version++
	if next.Number = current.Number; !exists {
		next.Number = len(o.byID) + 1
	}
	if next == current {
		return nil // A retry of the last change.
	}
	if next.Version != current.Version+1 || current.Stage == gone {
		return errOutdated
	}
	select {
	case o.outbox <- write{id, next}:
		o.byID[id] = next
		return nil
	default:
		return errBusy
	}
}

// relay publishes the outbox in order. It repeats a request that got no answer, and
// the idempotency key keeps the bridge from storing the event twice.
func (o *orders) relay(ctx context.Context, bridge *sidecar) error {
	for {
		var w write
		select {
		case w = <-o.outbox:
		case <-ctx.Done():
			return ctx.Err()
		}
		change := map[string]any{"type": "order", "key": w.key, "value": w.order, "headers": map[string]string{"operation": "update"}}
		if w.Stage == gone {
			change = map[string]any{"type": "order", "key": w.key, "headers": map[string]string{"operation": "delete"}}
		}
		once := http.Header{"Idempotency-Key": {fmt.Sprintf("order-%d-v%d", w.Number, w.Version)}}
		for ctx.Err() == nil {
			err := bridge.post(ctx, "/publish/orders/"+w.shop, once, change)
			if err == nil {
				break
			}
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
}
