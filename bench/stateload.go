//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

var (
	loadSeconds = figure{"load_cpu_s", "bridge's CPU seconds", false}
	loadMemory  = figure{"load_rss_mib", "bridge's MiB", false}
)

// stateLoad restarts a bridge that keeps r.events entities, 100 in each subject, and
// measures it from its start until it first answers /state.
func stateLoad(r *run) error {
	const perSubject = 100
	t := r.target.(*cluster)
	entity := func(n int) event {
		return event{"c" + strconv.Itoa((n-1)/perSubject), bytes.Replace(payload(n), []byte("k1"), []byte(strconv.Itoa(n)), 1)}
	}
	if err := r.publishEach(1, r.events, entity); err != nil {
		return err
	}
	readLast := func() error {
		body, err := request(r.ctx, http.MethodGet, "http://"+t.addr+"/state/bench/"+entity(r.events).channel, nil)
		if got, want := bytes.Count(body, []byte(numberKey)), (r.events-1)%perSubject+1; err == nil && got != want {
			err = fmt.Errorf("the state has %d entities of %d", got, want)
		}
		return err
	}
	stored := func() error {
		metrics, err := request(r.ctx, http.MethodGet, "http://"+t.addr+"/metrics", nil, "Authorization", "Bearer "+t.secret)
		if err == nil && !contains(metrics, `jetbridge_state_lag{topic="bench"} 0`) {
			err = errors.New("the stored state lags")
		}
		return err
	}
	if err := errors.Join(retry(r.ctx, readLast), retry(r.ctx, stored)); err != nil {
		return err
	}
	t.close()
	if err := r.server.shutDown(); err != nil {
		return err
	}
	began := time.Now()
	if err := t.jetbridge.start(r.ctx, r.server); err != nil {
		return err
	}
	if err := retry(r.ctx, readLast); err != nil {
		return err
	}
	used := r.usageOf(r.server)
	r.res[wallSeconds.key], r.res[loadSeconds.key], r.res[loadMemory.key] = time.Since(began).Seconds(), used.cpu, used.rssKiB/1024
	return nil
}
