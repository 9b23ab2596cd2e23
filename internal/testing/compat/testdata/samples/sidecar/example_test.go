package sidecar_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/jetbridge/jetbridge/config"
	"github.com/jetbridge/jetbridge/sidecar"
)

// A Go program serves all of jetbridge under /realtime, beside its own pages.
func Example() {
	cfg := config.Default() // or config.Load("jetbridge.yaml")
	cfg.BasePath, cfg.APIKey = "/realtime", "a-key-of-16-bytes-or-more"
	cfg.Auth.Anonymous = true
	cfg.Topics = []config.Topic{{Name: "orders", Reach: "published", State: true}}
	cfg.NATS.Embedded.Listen, cfg.NATS.Embedded.DataDir = "127.0.0.1:0", must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(cfg.NATS.Embedded.DataDir)

	realtime := must(sidecar.New(cfg, slog.New(slog.DiscardHandler)))
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- realtime.Run(ctx) }()

	mux := http.NewServeMux()
	mux.Handle("/realtime/", realtime)
	app := httptest.NewServer(mux)
	defer app.Close()
	for realtime.Ready() != nil {
		time.Sleep(10 * time.Millisecond)
	}

	order := `{"type":"order","key":"1","value":{"total":42},"headers":{"operation":"insert"}}`
	publish := must(http.NewRequest(http.MethodPost, app.URL+"/realtime/publish/orders/42", strings.NewReader(order)))
	publish.Header.Set("Authorization", "Bearer "+cfg.APIKey)
	receipt := must(app.Client().Do(publish))
	fmt.Printf("%s", must(io.ReadAll(receipt.Body)))
	fmt.Println("head:", must(realtime.Bridge().Head(ctx, "orders")).ID)

	stop()
	if err := errors.Join(receipt.Body.Close(), <-stopped); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"ids":[1],"duplicate":false}
	// head: 1
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
