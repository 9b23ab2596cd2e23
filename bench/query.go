//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// These scenarios read one subject of the topic "issues", whose events have about 420 bytes.

const (
	issueRows = 100_000
	// readsPerRun is how often a scenario reads. An issue changes before each read, so that none is answered from the last.
	readsPerRun = 5
	// crowdOfQueries is how many are in progress at all times in beside-queries.
	crowdOfQueries = 50
	pacedEvents    = 160
)

var answerSize = figure{"answer_kb", "kB in an answer, uncompressed", false}

var firstPage = url.Values{"where": {`{"status":"open","priority":{"$gte":3}}`}, "order": {"-priority,title"}, "limit": {"50"}}

var issueWords = strings.Fields("the page shows an error when a user opens saves or deletes their invoice report export after login on mobile")

// issue returns the message for a row, and whether firstPage's filter matches it.
func issue(n int) (message []byte, matches bool) {
	hash := uint64(n+1) * 0x9E3779B97F4A7C15
	text := func(words int) string {
		picked := make([]string, words)
		for i := range picked {
			hash = hash*6364136223846793005 + 1442695040888963407
			picked[i] = issueWords[hash>>33%uint64(len(issueWords))]
		}
		return strings.Join(picked, " ")
	}
	status, priority := []string{"open", "open", "done"}[n%3], 1+n%5
	return fmt.Appendf(nil, `{"type":"issue","key":"%d","value":{"id":%[1]d,"title":%q,"body":%q,"status":%q,"priority":%d,`+
		`"assignee":"user-%d","updated_at":"2026-03-01T10:%02d:00Z"},"headers":{"operation":"update"}}`,
		n, text(6), text(20), status, priority, hash>>40%500, n%60), status == "open" && priority >= 3
}

// issues is a state that has been published.
type issues struct {
	*run
	bridge         *jetbridge
	rows, matching int
}

func publishIssues(r *run, rows int) (*issues, error) {
	s := &issues{run: r, bridge: r.target.(*jetbridge), rows: rows}
	for n := range rows {
		message, matches := issue(n)
		if matches {
			s.matching++
		}
		if _, err := s.bridge.js.PublishAsync("issues.acme", message); err != nil {
			return nil, err
		}
		if n%1000 == 999 || n == rows-1 {
			select {
			case <-s.bridge.js.PublishAsyncComplete():
			case <-r.ctx.Done():
				return nil, context.Cause(r.ctx)
			}
		}
	}
	if _, err := s.bridge.js.Publish(r.ctx, "small", payload(1)); err != nil {
		return nil, err
	}
	return s, retry(r.ctx, func() error { return s.query(r.ctx, nil) })
}

func (s *issues) change(ctx context.Context) error {
	message, _ := issue(0)
	_, err := s.bridge.js.Publish(ctx, "issues.acme", message)
	return err
}

// get accepts gzip, as a browser does.
func (s *issues) get(ctx context.Context, params url.Values) ([]byte, error) {
	return request(ctx, http.MethodGet, "http://"+s.bridge.addr+"/state/issues/acme?"+params.Encode(), nil)
}

// query reads the first page and checks it. It records the size in res, unless that is nil.
func (s *issues) query(ctx context.Context, res result) error {
	body, err := s.get(ctx, firstPage)
	if err != nil {
		return err
	}
	var page struct {
		Total  int
		Events []json.RawMessage
	}
	if err := json.Unmarshal(body, &page); err != nil || page.Total != s.matching || len(page.Events) != min(50, s.matching) {
		return fmt.Errorf("the page is not the first of %d rows: %.200s", s.matching, body)
	}
	if res != nil {
		res[answerSize.key] = float64(len(body)) / 1000
	}
	return nil
}

func (s *issues) readAll(ctx context.Context, res result) error {
	body, err := s.get(ctx, nil)
	if n := strings.Count(string(body), `"type":"issue"`); err == nil && n != s.rows {
		err = fmt.Errorf("the state has %d rows of %d", n, s.rows)
	}
	res[answerSize.key] = float64(len(body)) / 1000
	return err
}

// reads measures one way to read a state of r.events rows.
func reads(read func(*issues, context.Context, result) error) func(*run) error {
	return func(r *run) error {
		s, err := publishIssues(r, r.events)
		if err != nil {
			return err
		}
		return r.meter(0, func() error {
			for range readsPerRun {
				if err := s.change(r.ctx); err != nil {
					return err
				}
				if err := read(s, r.ctx, r.res); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// besideQueries is paced, while so many readers query a changing state without a pause, and one reads a small state.
func besideQueries(readers int) func(*run) error {
	return func(r *run) error {
		s, err := publishIssues(r, r.events*issueRows/pacedEvents)
		if err != nil {
			return err
		}
		if err := r.settle(); err != nil {
			return err
		}
		ctx, stop := context.WithCancel(r.ctx)
		var background sync.WaitGroup
		repeat := func(pause time.Duration, step func() error) {
			background.Go(func() {
				for ok := true; ok; ok = sleep(ctx, pause) == nil {
					if err := step(); err != nil && ctx.Err() == nil {
						r.fail(err)
					}
				}
			})
		}
		var answered atomic.Int64
		for range readers {
			repeat(0, func() error {
				err := s.query(ctx, nil)
				if err == nil {
					answered.Add(1)
				}
				return err
			})
		}
		var smallReads []float64
		repeat(100*time.Millisecond, func() error { return s.change(ctx) })
		repeat(110*time.Millisecond, func() error {
			start := time.Now()
			err := readState(r, s.bridge)
			smallReads = append(smallReads, time.Since(start).Seconds())
			return err
		})
		start := time.Now()
		err = paced(r)
		stop()
		background.Wait()
		slices.Sort(smallReads)
		r.res[stateSeconds.key] = smallReads[len(smallReads)/2]
		r.res["queries_per_s"] = float64(answered.Load()) / time.Since(start).Seconds()
		return err
	}
}
