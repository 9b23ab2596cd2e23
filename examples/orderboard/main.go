// Orderboard is a small app with a cookie login and jetbridge as its sidecar. Each
// member of staff sees the orders of their own shop, live. From the repository:
//
//	go run ./examples/orderboard
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:3000", "the app's `address`")
	binary := flag.String("jetbridge", "", "the `path` of a jetbridge binary; by default one is built")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *listen, *binary)
	failed := err != nil && ctx.Err() == nil
	stop()
	if failed {
		fmt.Fprintln(os.Stderr, "orderboard:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, listen, binary string) error {
	public, err := net.Listen("tcp", listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with -listen", err)
	}
	defer public.Close()
	// The callback tells who works where, so it gets a port that only this machine reaches.
	private, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer private.Close()

	bridge, err := newSidecar(binary, "http://"+private.Addr().String())
	if err != nil {
		return err
	}
	a := &app{staff: newStaff(), orders: newOrders(), bridge: bridge}

	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return bridge.run(ctx) })
	g.Go(func() error { return a.orders.relay(ctx, bridge) })
	g.Go(func() error { return serve(ctx, private, http.HandlerFunc(a.answerBridge)) })
	g.Go(func() error {
		if err := bridge.waitReady(ctx); err != nil {
			return err
		}
		fmt.Printf("The order board is at http://%s\nOpen it in a private window too, to be someone else.\n", public.Addr())
		return serve(ctx, public, a.routes())
	})
	return g.Wait()
}

func serve(ctx context.Context, l net.Listener, h http.Handler) error {
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	return server.Serve(l)
}
