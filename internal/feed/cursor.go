package feed

import "context"

// Cursor is a place in a feed's history. Sessions and tails both read with one. It
// has no goroutine and holds nothing in NATS. The feed's lock guards it.
type Cursor struct {
	history *history
	// ID is the last id that the cursor has passed.
	ID uint64
}

// Loan is the page that a reader last asked for. It serves that reader even if the
// cache has evicted it meanwhile, so that each reader moves on however small the
// cache is. A reader has one loan for all its cursors.
type Loan struct {
	page    *page
	pending bool
}

// Pending reports whether the page is still being loaded.
func (l *Loan) Pending() bool { return l.pending }

// Return gives back a page that has been loaded.
func (l *Loan) Return() {
	if !l.pending {
		l.page = nil
	}
}

// Now returns a cursor at the position. The caller holds the lock.
func (f *Feed) Now() Cursor { return Cursor{f.history, f.history.position} }

// Current reports whether the stream still has the cursor's history. The caller holds the lock.
func (f *Feed) Current(c Cursor) bool { return c.history == f.history }

// Read moves a current cursor through one page, and no further than through, which is
// above the cursor and at most the position. It offers each entry to take, and stops
// before the first that is declined. It reports false, and does nothing, if the page
// has to be loaded first.
func (c *Cursor) Read(through uint64, loan *Loan, take func(*Entry) bool) (loaded bool) {
	h := c.history
	p := h.cache.find(c.ID)
	if p == nil || !p.loaded {
		if p = loan.page; p == nil || !p.loaded || p.history != h || !p.covers(c.ID) {
			return false
		}
	}
	for _, e := range p.from(c.ID) {
		if e.Before() >= through || !take(e) {
			c.ID = max(c.ID, min(e.Before(), through))
			return true
		}
		c.ID = e.ID
		// Retention may have removed far more than the one page that showed it.
		if e.Kind == Trimmed && h.first > e.ID+1 && h.cache.ringStart() > e.ID {
			c.ID = min(h.first-1, h.cache.ringStart())
			return true
		}
	}
	c.ID = max(c.ID, min(p.through, through))
	return true
}

// Load asks for the page that Read lacked. It calls done, under the lock, when that
// has been loaded or has failed. The loan must not be pending. The caller holds the lock.
func (f *Feed) Load(c Cursor, loan *Loan, done func()) {
	p := c.history.cache.find(c.ID)
	if p == nil {
		p = c.history.cache.reserve(c.ID)
		p.history = c.history
		f.loads.push(p)
	}
	*loan = Loan{page: p, pending: true}
	p.waiters = append(p.waiters, func() {
		loan.pending = false
		done()
	})
}

// readWaiting is Read for a caller who does not hold the lock and can wait for the
// page. It does nothing if the cursor is no longer current.
func (f *Feed) readWaiting(ctx context.Context, c *Cursor, through uint64, take func(*Entry) bool) error {
	var loan Loan
	for {
		f.Lock()
		if !f.Current(*c) || c.Read(through, &loan, take) {
			f.Unlock()
			return nil
		}
		done := make(chan struct{})
		f.Load(*c, &loan, func() { close(done) })
		f.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
