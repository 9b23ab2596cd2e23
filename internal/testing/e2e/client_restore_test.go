//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/jetbridge/jetbridge/client"
	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// The restored stream keeps its epoch and grows past every cursor, so only their proofs show the loss.
func TestTailAndTheGoClientAreToldOfARestoredDataDirectory(t *testing.T) {
	t.Parallel()
	b := rig.StartBridge(t, "", "auth: {anonymous: true}\ntopics: [{name: orders, reach: published, state: true}]")
	publish := func() string { return fmt.Sprint(b.Publish("orders.1", rig.Insert("k", "1"))) }
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	data, backup := filepath.Join(b.Dir, "jetbridge-data"), filepath.Join(t.TempDir(), "backup")
	first := publish()
	b.Stop()
	check(os.CopyFS(backup, os.DirFS(data)))
	b.Start()
	tail := launchCommand(t, "tail", "orders", "--since", "0", "--url", b.URL)
	lost := publish()
	tailed(t, tail, first, lost)

	c, err := client.Connect(b.URL, client.Options{Logger: slog.New(slog.DiscardHandler)})
	check(err)
	state, errState := c.State(t.Context(), "orders", client.Query{})
	page, errPage := c.State(t.Context(), "orders", client.Query{Limit: 1})
	history, errHistory := c.History(t.Context(), "orders", client.Range{})
	head, errHead := c.Head(t.Context(), "orders")
	check(errors.Join(errState, errPage, errHistory, errHead))

	tail.Pause()
	b.Stop()
	check(errors.Join(os.RemoveAll(data), os.CopyFS(data, os.DirFS(backup))))
	b.Start()
	for range 3 {
		publish()
	}
	tail.Resume()
	tailed(t, tail, first, lost, "truncated")
	tailed(t, tail, first, lost, "truncated", publish())

	for name, cursor := range map[string]client.Cursor{
		"a state": state.Cursor, "a query": page.Cursor, "the head": head, "a history": history.Head, "an event of a history": history.Events[1].Cursor,
	} {
		for e, err := range c.Subscribe(t.Context(), client.Subscription{Targets: []string{"orders"}, Since: cursor}) {
			if !errors.Is(err, client.ErrTruncated) {
				t.Errorf("from the cursor of %s, %s, a subscription starts with %s, %v", name, cursor, e.JSON, err)
			}
			break
		}
		if later, err := c.History(t.Context(), "orders", client.Range{Since: cursor}); err != nil || !later.Truncated {
			t.Errorf("from the cursor of %s, %s, the history is not truncated: %v", name, cursor, err)
		}
	}
}
