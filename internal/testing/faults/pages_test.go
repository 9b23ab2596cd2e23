package faults

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetbridge/jetbridge/internal/testing/rig"
)

// pageFilters leave out the subjects of narrowFilters, so that a filtered read of those is a resume's.
var pageFilters = []Filter{{Topic: "orders"}, {"orders", "a"}, {"orders", "a.deep"}, {"chat", "a"}}

// addPageReader reads one bridge's history again and again, in both directions.
func (w *world) addPageReader(b *replica) {
	rng := w.newRand()
	w.producing.Go(func() {
		for pause(w.calm, 400*time.Millisecond) {
			w.readPage(b, w.randomPage(rng))
		}
	})
}

func (w *world) randomPage(rng *rand.Rand) Page {
	p := Page{Filter: pick(rng, pageFilters), Limit: pick(rng, []int{1, 5, 20, 100})}
	head := w.head()
	id := head - min(head, rng.Uint64N(pick(rng, []uint64{30, 300, 3000})))
	switch rng.IntN(5) {
	case 0, 1:
		p.Since = &id
	case 2, 3:
		p.Before = &id
	}
	return p
}

// readPage makes the page's request and records the answer. It reports whether there was one.
func (w *world) readPage(b *replica, p Page) bool {
	path := fmt.Sprintf("/history/%s?limit=%d", strings.Replace(w.named(p.Filter).String(), ":", "/", 1), p.Limit)
	if p.Since != nil {
		path += fmt.Sprint("&since=", *p.Since)
	}
	if p.Before != nil {
		path += fmt.Sprint("&before=", *p.Before)
	}
	p.Asked = now()
	p.Name = fmt.Sprintf("%s%s at %v", b.Address, path, p.Asked.Round(time.Millisecond))
	r, err := b.Try("GET", path, "")
	if err != nil || r.Status == http.StatusServiceUnavailable {
		return false
	}
	var answer struct {
		Head            uint64
		More, Truncated bool
		Events          []rig.Frame
	}
	if r.Status != http.StatusOK || json.Unmarshal([]byte(r.Body), &answer) != nil {
		w.t.Errorf("%s answered %d %.300s", p.Name, r.Status, r.Body)
		return true
	}
	p.Received, p.Head, p.More, p.Truncated = now(), answer.Head, answer.More, answer.Truncated
	for _, e := range answer.Events {
		p.Events = append(p.Events, Step{ID: e.ID, Digest: crc32.ChecksumIEEE(e.Data)})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pages = append(w.pages, p)
	return true
}

// awaitPage repeats the page's request until it is answered, or the world ends.
func (w *world) awaitPage(b *replica, p Page) {
	for deadline := time.Now().Add(rig.Patience); !w.readPage(b, p) && pause(w.open, 100*time.Millisecond); {
		if time.Now().After(deadline) {
			w.t.Errorf("%s serves no history", b.Address)
			return
		}
	}
}

// wantPagePlantsCaught spoils one page of each direction, from which nothing was removed.
func wantPagePlantsCaught(t *testing.T, h History) {
	removed := h.RemovalTimes()
	for _, forwards := range []bool{true, false} {
		i := slices.IndexFunc(h.Pages, func(p Page) bool {
			after, through := p.covered()
			return (p.Since != nil) == forwards && p.More && !p.Truncated && len(p.Events) > 2 &&
				!slices.Contains(h.Log[after+1:through+1], nil) && slices.Min(removed[after+1:through+1]) > p.Received
		})
		if i < 0 {
			t.Errorf("found no page to spoil (forwards: %v)", forwards)
			continue
		}
		for rule, spoil := range map[Rule]func(*Page){
			NoGap:        func(p *Page) { p.Events, p.Limit = slices.Concat(p.Events[:1], p.Events[2:]), p.Limit-1 },
			NoFalseAlarm: func(p *Page) { p.Truncated = true },
			HonestMore:   func(p *Page) { p.Limit++ },
			PageFresh:    func(p *Page) { p.Head = 0 },
		} {
			spoiled := h.Pages[i]
			spoil(&spoiled)
			wantRule(t, History{Log: h.Log, Removals: h.Removals, Pages: []Page{spoiled}}, rule)
		}
	}
}

func TestCheckerJudgesPages(t *testing.T) {
	purged := Removal{Began: 2 * time.Second, Through: 3}
	id := func(id uint64) *uint64 { return &id }
	// The subject's events are 1, 3, 5, 6, 7 and 10.
	for name, c := range map[string]struct {
		page    Page
		removal Removal
		want    Rule
	}{
		"the newest":                    {page: Page{More: true, Events: events(7, 10)}},
		"older":                         {page: Page{Before: id(7), More: true, Events: events(5, 6)}},
		"the oldest":                    {page: Page{Before: id(5), Events: events(1, 3)}},
		"newer":                         {page: Page{Since: id(1), More: true, Events: events(3, 5)}},
		"the last":                      {page: Page{Since: id(7), Events: events(10)}},
		"a purge that is told":          {page: Page{Since: id(0), More: true, Truncated: true, Events: events(5, 6)}, removal: purged},
		"a purge that is not told":      {page: Page{Before: id(6), Events: events(5)}, removal: purged, want: NoGap},
		"a purge outside the page":      {page: Page{More: true, Truncated: true, Events: events(7, 10)}, removal: purged, want: NoFalseAlarm},
		"a skip behind truncated":       {page: Page{Since: id(0), More: true, Truncated: true, Events: events(6, 7)}, removal: purged, want: NoGap},
		"without the newest":            {page: Page{More: true, Events: events(6, 7)}, want: NoGap},
		"an early end, forwards":        {page: Page{Since: id(1), Events: events(3, 5)}, want: NoGap},
		"an early end, backwards":       {page: Page{Events: events(7, 10)}, want: NoGap},
		"more after the last":           {page: Page{Since: id(6), More: true, Events: events(7, 10)}, want: HonestMore},
		"more before the first":         {page: Page{Before: id(5), More: true, Events: events(1, 3)}, want: HonestMore},
		"over the limit":                {page: Page{Since: id(5), Events: events(6, 7, 10)}, want: HonestMore},
		"out of order":                  {page: Page{Since: id(6), Events: events(10, 7)}, want: Ordered},
		"another subject":               {page: Page{Since: id(7), Events: events(9, 10)}, want: Genuine},
		"the id that before leaves out": {page: Page{Before: id(3), Events: events(1, 3)}, want: Genuine},
		"an old head":                   {page: Page{Head: 9, More: true, Events: events(6, 7)}, want: PageFresh},
		"a head from the future":        {page: Page{Head: 11, More: true, Events: events(7, 10)}, want: HonestHead},
	} {
		t.Run(name, func(t *testing.T) {
			p, h := c.page, sample(c.removal)
			p.Filter, p.Limit, p.Asked, p.Received = Filter{"orders", "a"}, 2, seen, seen
			if p.Head == 0 {
				p.Head = 10
			}
			h.Pages = []Page{p}
			wantRule(t, h, c.want)
		})
	}
}
