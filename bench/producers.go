//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// producers has so many producers post single messages with an Idempotency-Key, each one at a time.
func producers(count int) func(*run) error {
	return func(r *run) error {
		t := r.target.(*jetbridge)
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: count}}
		defer client.CloseIdleConnections()
		err := r.meter(r.events, func() error {
			var all errgroup.Group
			for first := range count {
				all.Go(func() (err error) {
					for n := first + 1; n <= r.events && err == nil; n += count {
						err = post(r, client, t, n)
					}
					return err
				})
			}
			return all.Wait()
		})
		if err != nil {
			return err
		}
		head, err := request(r.ctx, http.MethodGet, "http://"+t.addr+"/head", nil)
		if stored, _, _ := intAfter(head, `"head":`); err == nil && stored != int64(r.events) {
			err = fmt.Errorf("%d messages were stored", stored)
		}
		return err
	}
}

func post(r *run, client *http.Client, t *jetbridge, n int) error {
	req, err := http.NewRequestWithContext(r.ctx, http.MethodPost, "http://"+t.addr+"/publish/bench/c0", bytes.NewReader(payload(n)))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+t.secret)
	req.Header.Set("Idempotency-Key", strconv.Itoa(n))
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err == nil && !contains(reply, `"duplicate":false`) {
		err = fmt.Errorf("publish: %s: %.200s", resp.Status, reply)
	}
	return err
}
