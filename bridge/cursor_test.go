package bridge

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/jetbridge/jetbridge/internal/event"
	"github.com/jetbridge/jetbridge/internal/subject"
)

// The model is small and in memory, so that every way for pages, holes and the
// stream's front to meet comes up. The models in package bridge use a real NATS.
const modelHead = 12

// modelLog has the subject "even" at even ids and "odd" at the others.
type modelLog struct {
	Log
	removed [modelHead + 1]bool
	pageIDs uint64
	// With more than maxListed holes, the log lists none. moreHoles are counted on top of the real ones.
	maxListed, moreHoles uint64
	// whileListing, if set, runs once after a list was made, and before the feed has it.
	whileListing func()
}

func subjectAt(id uint64) string { return []string{"even", "odd"}[id%2] }

func (l *modelLog) ListHoles(context.Context) (Bounds, []uint64, error) {
	b, holes := l.state()
	if b.Holes > l.maxListed {
		holes = nil
	}
	if meanwhile := l.whileListing; meanwhile != nil {
		l.whileListing = nil
		meanwhile()
	}
	return b, holes, nil
}

func (l *modelLog) state() (b Bounds, holes []uint64) {
	b = Bounds{First: 1, Last: modelHead}
	for b.First <= modelHead && l.removed[b.First] {
		b.First++
	}
	for id := b.First; id <= modelHead; id++ {
		if l.removed[id] {
			holes = append(holes, id)
		}
	}
	b.Holes = uint64(len(holes)) + l.moreHoles
	return b, holes
}

func (l *modelLog) Read(ctx context.Context, after, through uint64) (Page, error) {
	return l.ReadMatching(ctx, subject.Filter{Topic: "t"}, after, through, 0)
}

func (l *modelLog) ReadMatching(_ context.Context, f subject.Filter, after, through uint64, _ int) (Page, error) {
	b, _ := l.state()
	page := Page{Through: min(through, after+l.pageIDs), First: b.First, Last: b.Last, Holes: b.Holes}
	for id := after + 1; id <= page.Through; id++ {
		if !l.removed[id] && f.Matches("t", subjectAt(id)) {
			page.Messages = append(page.Messages, event.Message{ID: id, Subject: "t." + subjectAt(id), Body: []byte(`{"headers":{"control":"reset"}}`)})
		}
	}
	return page, nil
}

// cursorModel is a feed at the head of its log, with one reader that is checked.
type cursorModel struct {
	feed   *Feed
	log    *modelLog
	cursor cursor
	loan   loan
}

func newCursorModel(t *rapid.T) *cursorModel {
	m := &cursorModel{log: &modelLog{pageIDs: modelHead, maxListed: drawID(t, "most holes listed")}}
	b, err := New(m.log, Options{Topics: []Topic{{Name: "t", Reach: Published}}, CacheBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	m.feed = b.Feed("")
	ringStart := modelHead + 1 - drawID(t, "ids in the ring")
	if err := m.feed.Attach(t.Context(), Attachment{Bounds: Bounds{Origin: 1, Last: modelHead}, From: ringStart}); err != nil {
		t.Fatal(err)
	}
	ring, _ := m.log.Read(t.Context(), ringStart, modelHead)
	m.feed.Append(ring)
	m.cursor = m.newCursor(t)
	m.cursor.holesReported = drawID(t, "holes reported")
	return m
}

func drawID(t *rapid.T, name string) uint64 { return rapid.Uint64Range(1, modelHead).Draw(t, name) }

func (m *cursorModel) newCursor(t *rapid.T) cursor {
	c := m.feed.cursorAtPosition()
	c.id = drawID(t, "first id") - 1
	if c.alone = rapid.Bool().Draw(t, "filtered"); c.alone {
		c.filters = []subject.Filter{{Topic: "t", Subject: "even"}}
	}
	return c
}

// load does the work of a loader for the page that a cursor lacks.
func (m *cursorModel) load(t *rapid.T, c *cursor, loan *loan) {
	m.log.pageIDs = rapid.Uint64Range(1, 4).Draw(t, "page size")
	m.feed.requestPage(c, loan, func() {})
	if err := m.feed.loadPage(t.Context(), m.feed.lanes[nearLane].pop()); err != nil {
		t.Fatal(err)
	}
}

func (m *cursorModel) learnHoles(t *rapid.T) {
	b, _ := m.log.state()
	if err := m.feed.learnHoles(t.Context(), m.feed.generation, b); err != nil {
		t.Fatal(err)
	}
}

// removeWhileListing has the reader load a page that lacks a message, while a list
// that does not have that hole is on its way. That is possible only with too many holes.
func (m *cursorModel) removeWhileListing(t *rapid.T) {
	if rapid.Bool().Draw(t, "too many holes before") {
		m.log.moreHoles = MaxListedHoles + 1
		m.learnHoles(t)
		m.log.moreHoles = 0
	}
	m.log.whileListing = func() {
		m.log.removed[drawID(t, "deleted")] = true
		m.log.moreHoles = MaxListedHoles + 1 // With fewer, the page would wait for the list.
		if probe := m.cursor; !probe.read(modelHead, &m.loan, func([]*entry) int { return 0 }) {
			m.load(t, &m.cursor, &m.loan)
		}
		m.log.moreHoles = 0
	}
	b, _ := m.log.state()
	if err := m.feed.learnHoles(t.Context(), m.feed.generation, b); err != nil && !errors.Is(err, errListTooOld) {
		t.Fatal(err)
	}
	m.log.whileListing = nil
}

// read moves the reader once, and checks that it heard of all that it passed.
func (m *cursorModel) read(t *rapid.T) {
	c, from := &m.cursor, m.cursor.id
	room := rapid.IntRange(1, 4).Draw(t, "room")
	var heard []uint64
	take := func(e *entry) bool {
		if room--; room < 0 {
			return false
		}
		for id := e.before() + 1; id <= e.ID; id++ {
			if e.isGap() && !m.log.removed[id] || !e.isGap() && (id <= from || slices.Contains(heard, id)) {
				t.Fatalf("after %d and %v came %+v", from, heard, e)
			}
			heard = append(heard, id)
		}
		return true
	}
	for !c.read(modelHead, &m.loan, oneByOne(take)) {
		m.load(t, c, &m.loan)
	}
	if c.id <= from {
		t.Fatalf("the cursor went from %d to %d", from, c.id)
	}
	for id := from + 1; id <= c.id; id++ {
		wanted, reported := !c.alone || subjectAt(id) == "even", m.log.removed[id] && id <= c.holesReported
		if wanted && !reported && !slices.Contains(heard, id) {
			t.Fatalf("the cursor went from %d to %d, and heard only of %v", from, c.id, heard)
		}
	}
}

func TestACursorPassesNothingInSilence(t *testing.T) {
	checks := flag.Lookup("rapid.checks").Value
	defer func(was string) { _ = checks.Set(was) }(checks.String())
	_ = checks.Set("5000") // A case takes microseconds.
	rapid.Check(t, func(t *rapid.T) {
		m := newCursorModel(t)
		for m.cursor.id < modelHead {
			switch rapid.IntRange(0, 6).Draw(t, "step") {
			case 0:
				m.read(t)
			case 1, 2:
				m.log.removed[drawID(t, "deleted")] = true
				if rapid.Bool().Draw(t, "noticed") {
					m.learnHoles(t)
				}
			case 4:
				m.removeWhileListing(t)
			case 3:
				for id := drawID(t, "purged"); id > 0; id-- {
					m.log.removed[id] = true
				}
			default: // Another reader leaves a page in the cache.
				other, lent := m.newCursor(t), &loan{}
				if !other.read(modelHead, lent, func(run []*entry) int { return len(run) }) {
					m.load(t, &other, lent)
				}
			}
		}
	})
}
