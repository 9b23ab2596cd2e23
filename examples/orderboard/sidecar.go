package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"
)

//go:embed sidecar
var settings embed.FS

// sidecar is the bridge beside the app. In production a container runtime or
// systemd would run it, and the app would need only post and proxy.
type sidecar struct {
	binary   string
	addr     string
	apiKey   string
	callback string
	wasReady atomic.Bool
}

func newSidecar(binary, callback string) (*sidecar, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer free.Close()
	return &sidecar{binary: binary, addr: free.Addr().String(), apiKey: rand.Text(), callback: callback}, nil
}

// run keeps the bridge running until ctx ends, on data that lasts as long.
func (s *sidecar) run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "orderboard")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, settings); err != nil {
		return err
	}

	binary := s.binary
	if binary == "" {
		fmt.Println("Building jetbridge.")
		build := exec.CommandContext(ctx, "go", "build", "-o", dir, "github.com/jetbridge/jetbridge")
		build.Stderr = os.Stderr
		if err := build.Run(); err != nil {
			return fmt.Errorf("build jetbridge: %w; run this inside the repository, or pass -jetbridge", err)
		}
		binary = filepath.Join(dir, "jetbridge")
	}

	for {
		cmd := exec.CommandContext(ctx, binary, "serve", "--config", filepath.Join(dir, "sidecar", "jetbridge.yaml"))
		cmd.Env = append(os.Environ(),
			"JETBRIDGE_LISTEN="+s.addr,
			"JETBRIDGE_API_KEY="+s.apiKey,
			"JETBRIDGE_AUTH_CALLBACK_URL="+s.callback,
		)
		cmd.Stderr = os.Stderr
		err := cmp.Or(cmd.Run(), errors.New("it has stopped"))
		// A bridge that has never been ready has a fault that another start will not mend.
		if ctx.Err() != nil || !s.wasReady.Load() {
			return fmt.Errorf("run jetbridge: %w", err)
		}
		log.Printf("jetbridge: %v; starting it again", err)
		time.Sleep(time.Second)
	}
}

func (s *sidecar) waitReady(ctx context.Context) error {
	for {
		if s.call(ctx, http.MethodGet, "/readyz", nil, nil) == nil {
			s.wasReady.Store(true)
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// proxy puts the bridge on the app's own origin, so that the browser sends it the
// app's cookie. The Host header is kept: the bridge compares Origin with it.
func (s *sidecar) proxy() http.Handler {
	return httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.addr})
}

// post sends a value to a route that needs the API key.
func (s *sidecar) post(ctx context.Context, path string, header http.Header, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.call(ctx, http.MethodPost, path, header, body)
}

func (s *sidecar) call(ctx context.Context, method, path string, header http.Header, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+s.addr+"/realtime"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Authorization", "Bearer "+s.apiKey)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	problem, _ := io.ReadAll(resp.Body) // The status says enough if this fails.
	return fmt.Errorf("jetbridge answered %s: %s", resp.Status, problem)
}
